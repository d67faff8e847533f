//! Tiled storage layouts and strided dense views.

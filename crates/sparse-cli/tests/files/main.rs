//! The commands that write files, in one binary so that it links once.

mod convert;
mod prune;

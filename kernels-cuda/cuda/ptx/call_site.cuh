// Ends the parameters of a warp-wide wrapper, so that its model can tell whether all lanes came
// from one line.
#pragma once

#ifdef SPARSE_EMULATOR
#define SPARSE_CALL_SITE , emulator::Site site = emulator::Site::here()
#else
#define SPARSE_CALL_SITE
#endif

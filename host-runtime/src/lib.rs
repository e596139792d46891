//! Turns clusters into runtime ops and exports the host program.

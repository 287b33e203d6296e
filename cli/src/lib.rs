//! The spokewire command line.

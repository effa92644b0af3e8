//! Policies, and the features that are built on them.

mod shapes;

//! What timelines and the charts of a simulation are drawn with.

mod axis;
mod format;
mod shapes;

pub(super) use axis::Axis;
pub(super) use format::{plain, time};
pub(super) use shapes::{Escaped, Shapes, fitted, width};

//! Passes over If, Case and While, in their functional and region forms.

pub mod drop_shape_invariant;
pub mod to_functional;
pub mod to_regions;

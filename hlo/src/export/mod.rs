//! The forms a program is written in.

mod attributes;
mod hlo;
mod literal;
mod stablehlo;

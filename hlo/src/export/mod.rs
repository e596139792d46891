//! The forms a program is written in.

mod attributes;
mod hlo;
mod hlo_fields;
mod literal;
mod stablehlo;

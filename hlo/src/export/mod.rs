//! The forms a program is written in.

mod attribute_text;
mod attributes;
mod bytecode;
mod hlo;
mod hlo_fields;
mod literal;
mod portable;
mod stablehlo;

//! Which part of a model to import, and in what form.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use tf_dialect::prelude::*;
use tf_dialect::{limits, types};

/// Which part of a model to import, and in what form.
#[derive(Clone, Default, Debug)]
pub struct ImportOptions {
    /// The signature of a SavedModel; by default `serving_default`, or the only one.
    pub signature: Option<String>,
    /// The tags of a SavedModel's graph; by default `serve`, or those of the only one.
    pub tags: Vec<String>,
    /// The first parameters, in order.
    pub inputs: Vec<Feed>,
    /// The results, in order; by default all.
    pub outputs: Vec<String>,
    /// Whether variables that are only read become parameters too, instead of constants.
    pub variables_as_parameters: bool,
    /// Whether the program is for a device alone, or for a TensorFlow runtime.
    pub form: Form,
}

/// What becomes of the things that only a TensorFlow runtime can run.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum Form {
    /// For phase 2: V1 control flow becomes If and While, and each variable a constant or a resource parameter.
    Device,
    /// For either phase: as `Device`, but with the model's initializer and the variables that only it can set.
    Either,
    /// For phase 1: as `Either`, but a variable with no saved value stays an op, and a TPU graph whose host part has
    /// V1 control flow or reference variables is left as it is.
    #[default]
    Host,
    /// The graph as it is, in the `tf_executor` dialect.
    Session,
}

/// An input, written `NAME=f32[1,224,224,3]`, `NAME=[1,?]`, `NAME=[batch,8]` or `NAME`.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Feed {
    /// An input of the signature, or a tensor of the graph.
    pub name: String,
    /// `None` keeps the model's.
    pub dtype: Option<DType>,
    /// `None` keeps the model's.
    pub shape: Option<Vec<i64>>,
    /// The name of each open size that has one, by its axis.
    pub size_names: BTreeMap<usize, String>,
}

impl Feed {
    /// The feed that states all that a type does.
    pub fn of_type(name: &str, ty: Type) -> Feed {
        Feed {
            name: name.to_owned(),
            dtype: Some(ty.dtype()),
            shape: ty.shape().map(<[i64]>::to_vec),
            size_names: BTreeMap::new(),
        }
    }

    /// The type of an input that the program declares as `declared`.
    pub fn refine<'s>(&self, declared: Type<'s>) -> Result<Type<'s>> {
        // The type that is given for a variable is that of its value.
        if declared.is_resource() && self.dtype != Some(DType::Resource) {
            return match declared.subtype().or(self.dtype.map(|dtype| dtype.unranked(declared.cx()))) {
                Some(held) => Ok(declared.with_subtypes(&[self.refine(held)?])),
                None if self.shape.is_none() => Ok(declared),
                None => Err(Error::new(format_args!("--input {self} does not say what the variable's elements are"))
                    .help("state their type, as in f32[4,4]")),
            };
        }
        let stated =
            Type::tensor(self.shape.as_deref(), self.dtype.map_or(declared.element(), |dtype| dtype.ty(declared.cx())));
        // Nothing is known of the result of a custom op.
        if declared.dtype() == DType::Invalid {
            ensure!(self.dtype.is_some(), ir::Place::node(&self.name), "its type is not known";
                "state it, as in f32[1,8]");
            return Ok(stated);
        }
        types::refine(declared, stated).ok_or_else(|| {
            let wanted = Feed::of_type(&self.name, declared);
            Error::new(format_args!("--input {self} contradicts the program, which takes {wanted}"))
                .help("keep the element type and the sizes that it states, and fill in only each `?`")
        })
    }
}

impl FromStr for Feed {
    type Err = String;

    fn from_str(text: &str) -> Result<Feed, String> {
        let (name, ty) = text.rsplit_once('=').unwrap_or((text, ""));
        let (element, sizes) = ty.split_once('[').map_or((ty, None), |(element, rest)| (element, Some(rest)));
        let malformed = || "write it like image=f32[1,224,224,3], or count=i32[] for a scalar".to_owned();
        let named = |name: &str| DType::all().find(|dtype| dtype.text() == name || dtype.name() == name);
        let unknown =
            || format!("'{element}' is no element type; common ones are f32, f16, bf16, f64, i32, i64, ui8 and i1");
        let dtype = match element.trim() {
            "" => None,
            name => Some(named(name).ok_or_else(unknown)),
        };
        let size = |size: &str| match size.trim() {
            "?" | "-1" | "None" => Some(DYNAMIC),
            name if is_size_name(name) => Some(DYNAMIC),
            number => number.parse().ok().filter(|&size| size >= 0),
        };
        let shape = |sizes: &str| {
            let shape: Vec<i64> = sizes.strip_suffix(']')?.split_terminator(',').map(size).collect::<Option<_>>()?;
            shape.iter().try_fold(1i64, |count, &size| count.checked_mul(size.max(1)))?;
            (shape.len() <= limits::RANK).then_some(shape)
        };
        if name.is_empty() || name.contains('[') && ty.is_empty() {
            return Err(malformed());
        }
        let shape = sizes.map(|sizes| shape(sizes).ok_or_else(malformed)).transpose()?;
        let listed = sizes.unwrap_or_default().trim_end_matches(']').split(',').map(str::trim).enumerate();
        let size_names =
            listed.filter(|(_, size)| is_size_name(size)).map(|(axis, name)| (axis, name.to_owned())).collect();
        Ok(Feed { name: name.to_owned(), dtype: dtype.transpose()?, shape, size_names })
    }
}

fn is_size_name(text: &str) -> bool {
    let is_word = text.chars().all(|each| each.is_alphanumeric() || each == '_');
    is_word && text.starts_with(|first: char| !first.is_numeric()) && text != "None"
}

impl fmt::Display for Feed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let plain = |dtype: DType| if dtype.text().contains(['<', '!']) { dtype.name() } else { dtype.text() };
        let size = |(axis, &size): (usize, &i64)| match self.size_names.get(&axis) {
            _ if size != DYNAMIC => size.to_string(),
            Some(name) => name.clone(),
            None => "?".to_owned(),
        };
        let shape = self.shape.as_ref().map(|shape| format!("[{}]", shape.iter().enumerate().map(size).format(",")));
        write!(f, "{}={}{}", self.name, self.dtype.map(plain).unwrap_or_default(), shape.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn feeds_print_as_they_are_written() {
        for text in ["a/b:0=f32[1,?,3]", "n=i64[]", "x=[2]", "x=[batch,?,s_1]", "z=complex64[2]", "a=b=ui8"] {
            assert_eq!(text.parse::<Feed>().unwrap().to_string(), text);
        }
        for text in
            ["=f32[1]", "x=f31[1]", "x=f32[1", "x=f32[-2]", "x=[2b]", "x=[b+1]", "x[1]", "x=f32[4294967296,4294967296]"]
        {
            assert!(text.parse::<Feed>().is_err(), "{text}");
        }
    }
}

//! XLA's text form, as in `{devices=[2,1,2]<=[2,2]T(1,0) last_tile_dim_replicate}`.

use std::{fmt, str::FromStr};

use itertools::Itertools;

use crate::{DeviceOrder, Error, Sharding, Subgroup};

const SUBGROUPS: [(&str, Subgroup); 3] =
    [("replicated", Subgroup::Replicated), ("manual", Subgroup::Manual), ("unreduced", Subgroup::Unreduced)];

impl fmt::Display for Sharding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tiling = match self {
            Self::Replicated => return f.write_str("{replicated}"),
            Self::Manual => return f.write_str("{manual}"),
            Self::Unreduced => return f.write_str("{unreduced}"),
            Self::Unknown => return f.write_str("{unknown}"),
            Self::Maximal(core) => return write!(f, "{{maximal device={core}}}"),
            Self::Tuple(leaves) => return write!(f, "{{{}}}", leaves.iter().format(", ")),
            Self::Tiled(tiling) => tiling,
        };
        write!(f, "{{devices=[{}]", tiling.grid().iter().format(","))?;
        match tiling.order() {
            DeviceOrder::Explicit(devices) => write!(f, "{}", devices.iter().format(","))?,
            DeviceOrder::Iota { dims, permutation } => {
                write!(f, "<=[{}]", dims.iter().format(","))?;
                if dims.len() > 1 {
                    write!(f, "T({})", permutation.iter().format(","))?;
                }
            }
        }
        match tiling.subgroups() {
            [] => {}
            [Subgroup::Replicated] => f.write_str(" last_tile_dim_replicate")?,
            subgroups => {
                let names = subgroups.iter().map(|&subgroup| SUBGROUPS[subgroup as usize].0);
                write!(f, " last_tile_dims={{{}}}", names.format(", "))?;
            }
        }
        f.write_str("}")
    }
}

impl FromStr for Sharding {
    type Err = Error;

    /// Source metadata is skipped.
    fn from_str(text: &str) -> Result<Self, Error> {
        let mut parser = Parser { rest: text };
        let sharding = parser.sharding().and_then(|sharding| match parser.rest.trim() {
            "" => Ok(sharding),
            _ => Err(parser.expected("the end")),
        });
        sharding.map_err(|Error(cause)| Error(format!("invalid sharding {text:?}: {cause}")))
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn sharding(&mut self) -> Result<Sharding, Error> {
        self.expect("{")?;
        if self.eat("}") {
            return Ok(Sharding::Tuple(Vec::new()));
        }
        if !self.peek("{") {
            return self.leaf();
        }
        let leaves = self.list(|parser| {
            parser.expect("{")?;
            parser.leaf()
        })?;
        self.expect("}")?;
        Ok(Sharding::Tuple(leaves))
    }

    /// Reads up to and including the closing brace.
    fn leaf(&mut self) -> Result<Sharding, Error> {
        let simple = [
            ("replicated", Sharding::Replicated),
            ("manual", Sharding::Manual),
            ("unreduced", Sharding::Unreduced),
            ("unknown", Sharding::Unknown),
        ];
        let sharding = if let Some((_, sharding)) = simple.into_iter().find(|(word, _)| self.eat(word)) {
            sharding
        } else if self.eat("maximal") {
            self.expect("device")?;
            self.expect("=")?;
            Sharding::Maximal(self.integer()?)
        } else if self.eat("devices") {
            self.tiled()?
        } else {
            return Err(self.expected("`replicated`, `maximal`, `manual` or `devices`"));
        };
        if self.eat("metadata") {
            self.expect("=")?;
            self.skip_braces()?;
        }
        self.expect("}")?;
        Ok(sharding)
    }

    fn tiled(&mut self) -> Result<Sharding, Error> {
        self.expect("=")?;
        let grid = self.enclosed("[", Self::integer, "]")?;
        let order = if self.eat("<=") {
            let dims = self.enclosed("[", Self::integer, "]")?;
            let permutation =
                if self.eat("T") { self.enclosed("(", Self::integer, ")")? } else { (0..dims.len()).collect() };
            DeviceOrder::Iota { dims, permutation }
        } else {
            DeviceOrder::Explicit(self.list(Self::integer)?)
        };
        let subgroups = if self.eat("last_tile_dim_replicate") {
            vec![Subgroup::Replicated]
        } else if self.eat("last_tile_dims") {
            self.expect("=")?;
            self.enclosed("{", Self::subgroup, "}")?
        } else {
            Vec::new()
        };
        Sharding::tiled(grid, order, subgroups)
    }

    fn subgroup(&mut self) -> Result<Subgroup, Error> {
        let found = SUBGROUPS.into_iter().find(|(word, _)| self.eat(word));
        found.map(|(_, subgroup)| subgroup).ok_or_else(|| self.expected("`replicated`, `manual` or `unreduced`"))
    }

    fn skip_braces(&mut self) -> Result<(), Error> {
        self.expect("{")?;
        let (mut depth, mut quoted) = (1, false);
        let mut chars = self.rest.chars();
        while depth > 0 {
            match chars.next().ok_or_else(|| self.expected("balanced braces"))? {
                '\\' => {
                    chars.next();
                }
                '"' => quoted = !quoted,
                '{' if !quoted => depth += 1,
                '}' if !quoted => depth -= 1,
                _ => {}
            }
        }
        self.rest = chars.as_str();
        Ok(())
    }

    fn enclosed<T>(
        &mut self,
        open: &str,
        item: fn(&mut Self) -> Result<T, Error>,
        close: &str,
    ) -> Result<Vec<T>, Error> {
        self.expect(open)?;
        let items = self.list(item)?;
        self.expect(close)?;
        Ok(items)
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn integer<T: FromStr>(&mut self) -> Result<T, Error> {
        let text = self.rest.trim_start();
        let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '-').unwrap_or(text.len()));
        let value = digits.parse().map_err(|_| self.expected("an integer"))?;
        self.rest = rest;
        Ok(value)
    }

    fn peek(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        // XLA numbers the leaves of a long tuple in comments.
        if let Some((_, rest)) = self.rest.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            self.rest = rest.trim_start();
        }
        self.rest.starts_with(token)
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.peek(token);
        if found {
            self.rest = &self.rest[token.len()..];
        }
        found
    }

    fn expect(&mut self, token: &str) -> Result<(), Error> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        Error(format!("expected {what} at {:?}", self.rest.trim_start()))
    }
}

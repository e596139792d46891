//! Whatever the arithmetic on sizes simplifies or proves must hold for all numbers.

use hlo::{Builder, Dim, Element, Shape, Symbol};

/// A size, and its value at each of some values of the symbols.
struct Sample {
    dim: Dim,
    values: Vec<Dim>,
}

fn symbol(b: &Builder, index: usize) -> Dim {
    Dim::of_symbol(b, Symbol { index, name: format!("s{index}"), source: String::new(), remedy: None, least: 1 })
}

#[test]
fn what_is_known_of_random_expressions_is_true() {
    let b = Builder::new();
    let points: Vec<[i64; 2]> = (0..144).map(|i| [1 + i / 12, 1 + i % 12]).collect();
    let mut proofs = 0;
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let of_symbol =
            |i: usize| Sample { dim: symbol(&b, i), values: points.iter().map(|at| at[i].into()).collect() };
        let mut samples = vec![of_symbol(0), of_symbol(1)];
        samples.extend([-2, 0, 1, 2, 3].map(|n| Sample { dim: n.into(), values: vec![n.into(); points.len()] }));
        for _ in 0..12 {
            let [x, y] = [(); 2].map(|()| &samples[rng.usize(..samples.len())]);
            let ops: [fn(Dim, Dim) -> Dim; 7] =
                [|x, y| x + y, |x, y| x - y, |x, y| x * y, Dim::min, Dim::max, |x, y| x / y, |x, y| x % y];
            let op = ops[rng.usize(..if y.dim.known_ge(1) { 7 } else { 5 })];
            let new = Sample {
                dim: op(x.dim, y.dim),
                values: x.values.iter().zip(&y.values).map(|(&x, &y)| op(x, y)).collect(),
            };
            for old in &samples {
                for (low, high) in
                    [(old, &new), (&new, old)].into_iter().filter(|(low, high)| low.dim.known_le(high.dim))
                {
                    let holds = low.values.iter().zip(&high.values).all(|(low, &high)| low.known_le(high));
                    assert!(holds, "seed {seed}: {} may exceed {}", low.dim, high.dim);
                    proofs += usize::from(!low.dim.is_static() && !high.dim.is_static());
                }
            }
            samples.push(new);
        }
    }
    assert!(proofs > 1000, "only {proofs} proofs");
}

#[test]
fn the_sizes_of_common_layers_simplify() {
    let b = Builder::new();
    let (n, m) = (symbol(&b, 0), symbol(&b, 1));
    assert_eq!((n - 1) * m * 6 / ((n - 1) * 2), m * 3);
    assert_eq!(n.div_ceil(2).div_ceil(2), n.div_ceil(4));
    assert_eq!(n.min(m).min(n), n.min(m));
    assert!((n.div_ceil(2) * 2).known_ge(n) && !n.known_le(m));
    assert_eq!((n * 2 - m + 1).to_string(), "-s1 + 2*s0 + 1");
}

#[test]
fn a_program_with_symbols_has_no_hlo() {
    let b = Builder::new();
    let x = b.parameter(&Shape::new(Element::F32, &[symbol(&b, 0)])).id();
    let error = b.finish(&[x], hlo::Interface::default()).unwrap().to_hlo().unwrap_err();
    assert_eq!(error.to_string(), "HLO has no symbolic sizes, but parameter 0 is a tensor<?xf32>");
}

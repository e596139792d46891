//! On random programs, the side-effect analysis orders exactly the pairs of ops that it should.

use tf_dialect::prelude::*;
use tf_transforms::side_effects::ModuleEffects;

const HANDLE: &str = "tensor<!tf_type.resource<tensor<f32>>>";

/// The handles, each with the variable behind it: `%alias` is a copy of `%a`, and `%any` may be either variable.
const HANDLES: [(&str, Option<u8>); 4] = [("%a", Some(0)), ("%alias", Some(0)), ("%b", Some(1)), ("%any", None)];

#[derive(Clone, Copy)]
struct Step {
    variable: Option<u8>,
    writes: bool,
}

impl Step {
    fn conflicts_with(self, other: Step) -> bool {
        (self.writes || other.writes) && self.variable.zip(other.variable).is_none_or(|(a, b)| a == b)
    }
}

/// A function that ends with `count` ops with effects, some of them inside a launch.
fn random_program(random: &mut fastrand::Rng, count: usize) -> (String, Vec<Step>) {
    let mut text = format!(
        "func.func @main(%a: {HANDLE}, %b: {HANDLE}, %x: tensor<f32>) {{
           %alias = \"tf.Identity\"(%a) : ({HANDLE}) -> {HANDLE}
           %any = \"tf.Lookup\"() {{is_stateless = true}} : () -> {HANDLE}\n"
    );
    let mut steps = Vec::new();
    for _ in 0..count {
        let (handle, variable) = HANDLES[random.usize(..HANDLES.len())];
        let (op, step) = match random.u8(..8) {
            0 => ("\"tf.Opaque\"() : () -> ()".into(), Step { variable: None, writes: true }),
            1..4 => (
                format!("\"tf.AssignVariableOp\"({handle}, %x) : ({HANDLE}, tensor<f32>) -> ()"),
                Step { variable, writes: true },
            ),
            _ => (
                format!("\"tf.ReadVariableOp\"({handle}) : ({HANDLE}) -> tensor<f32>"),
                Step { variable, writes: false },
            ),
        };
        text += &match random.bool() {
            true => format!("\"tf_device.launch\"() ({{ {op}\n tf_device.return }}) {{device = \"d\"}} : () -> ()\n"),
            false => op + "\n",
        };
        steps.push(step);
    }
    (text + "return }", steps)
}

#[test]
fn conflicting_ops_are_ordered_and_no_others_are_linked() {
    tf_dialect::new_session().enter(|cx| {
        const COUNT: usize = 12;
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (text, steps) = random_program(&mut random, COUNT);
            let module = tf_dialect::read(cx, tf_dialect::Source::new(text.as_bytes(), "random")).unwrap();
            let main = module.funcs()[0];
            let order = ModuleEffects::new(module).analyze(main);
            let ops: Vec<Op> = main.body().ops_without_terminator().skip(2).collect();
            // Bit `i` of entry `j` tells that op `i` runs before op `j`.
            let mut before = [0u32; COUNT];
            for (later, &op) in ops.iter().enumerate() {
                for predecessor in order.predecessors(op) {
                    let earlier = ops.iter().position(|op| op == predecessor).unwrap();
                    assert!(steps[earlier].conflicts_with(steps[later]), "{earlier} and {later} are linked in\n{text}");
                    before[later] |= before[earlier] | 1 << earlier;
                }
                for earlier in (0..later).filter(|&earlier| steps[earlier].conflicts_with(steps[later])) {
                    assert!(before[later] >> earlier & 1 == 1, "{earlier} and {later} are unordered in\n{text}");
                }
            }
        }
    });
}

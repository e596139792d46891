//! What tasks may do, and what they may not.

use std::sync::atomic::{AtomicUsize, Ordering};

use ir::parallel::{Handle, change_both, read_ops, read_shares};
use ir::{Context, Error, Func, Module, Op, Session};

use crate::{chains, numbers, steps, symbols};

/// Enough for threads to be worth starting.
const STEPS: usize = 400;

fn on_threads(work: impl FnOnce(Context) + Send) {
    rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap().install(|| Session::new().enter(work));
}

#[test]
fn each_task_changes_its_function_and_the_order_stays() {
    on_threads(|cx| {
        let module = chains(cx, 8, STEPS);
        let before = symbols(module);
        let seen = module.change_each_func(|func| {
            steps(func)[1..].iter().for_each(|op| op.replace_with(op.operands()));
            let own = Module::around(func.op()).unwrap();
            Ok((own.funcs().len(), own.whole_size()))
        });
        assert_eq!(seen.unwrap(), [(1, 8); 8]);
        assert_eq!(symbols(module), before);
        assert!(module.funcs().into_iter().all(|func| numbers(func) == [0]));
    });
}

#[test]
fn what_a_task_adds_takes_the_place_after_its_function() {
    on_threads(|cx| {
        let module = chains(cx, 3, STEPS);
        let add_and_erase = |func: Func| {
            let copy = func.duplicate();
            copy.set_attr("sym_name", format!("{}_copy", func.symbol()));
            copy.move_after(func.op());
            if func.symbol() == "f1" {
                func.erase();
            }
            Ok(())
        };
        module.change_each_func(add_and_erase).unwrap();
        assert_eq!(symbols(module), ["f0", "f0_copy", "f1_copy", "f2", "f2_copy"]);
    });
}

#[test]
fn functions_that_share_a_value_take_turns() {
    on_threads(|cx| {
        let module = chains(cx, 8, STEPS);
        // The earlier answer, that they share nothing, must not be trusted after a change.
        module.change_each_func(|_| Ok(())).unwrap();
        let shared = module.funcs()[0].arg(0);
        module.funcs().into_iter().for_each(|func| steps(func)[0].set_operand(0, shared));
        let running = AtomicUsize::new(0);
        let others = module.change_each_func(|_| {
            let others = running.fetch_add(1, Ordering::SeqCst);
            std::thread::sleep(std::time::Duration::from_millis(5));
            running.fetch_sub(1, Ordering::SeqCst);
            Ok(others)
        });
        assert_eq!(others.unwrap(), [0; 8]);
    });
}

#[test]
fn the_error_is_that_of_the_first_function() {
    on_threads(|cx| {
        let module = chains(cx, 8, STEPS);
        let error = module.change_each_func(|func| Err::<(), _>(Error::new(func.symbol()))).unwrap_err();
        assert_eq!(error.to_string(), "error: f0");
        assert_eq!(module.funcs().len(), 8);
    });
}

#[test]
fn two_modules_change_at_once() {
    on_threads(|cx| {
        let (one, other) = (chains(cx, 2, STEPS), chains(cx, 3, STEPS));
        let erase_first = |module: Module| module.funcs()[0].erase();
        change_both((one, erase_first), (other, erase_first));
        assert_eq!((symbols(one), symbols(other)), (vec!["f1".into()], vec!["f1".into(), "f2".into()]));
    });
}

#[test]
fn shares_hold_each_item_once_and_in_order() {
    on_threads(|cx| {
        let ops = steps(chains(cx, 1, STEPS).funcs()[0]);
        let numbers_of = |share: &[Op]| Ok(Vec::from_iter(share.iter().filter_map(|op| op.int_attr("number"))));
        for (fewest, count) in [(STEPS / 2 + 1, 1), (STEPS / 3, 3), (1, 16)] {
            let shares = read_shares(&ops, fewest, numbers_of).unwrap();
            assert_eq!((shares.len(), shares.concat()), (count, Vec::from_iter(0..STEPS as i64)));
        }
    });
}

#[test]
#[should_panic(expected = "may only read")]
fn a_reading_task_cannot_write() {
    on_threads(|cx| _ = read_ops(&chains(cx, 2, 1).funcs(), |func| Ok(func.remove_attr("sym_name").is_some())));
}

#[test]
#[should_panic(expected = "was not lent")]
fn a_changing_task_cannot_reach_other_functions() {
    on_threads(|cx| {
        let module = chains(cx, 2, 1);
        let first = module.funcs()[0].sent();
        _ = module.change_each_func(|_| Ok(first.get().is_public()));
    });
}

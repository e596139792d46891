//! Turns `device` attributes into `tf_device.launch` regions, which rewrites cannot lose.

use tf_dialect::prelude::*;

pub const PASS: Pass =
    Pass::per_function("tf-device-attribute-to-launch", "Puts each op that has a device in a launch", run);

fn run(func: Func) -> Result<()> {
    func.walk_post(|op| {
        if let Some(device) = op.device()
            && op.is_tf()
        {
            op.remove_attr(names::DEVICE);
            Builder::before(op).launch_around(device, op);
        }
    });
    Ok(())
}

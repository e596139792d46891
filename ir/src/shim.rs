//! The functions of `shim.cc`.

use std::ffi::c_void;

use mlir_sys::*;

/// What [`bridgeOperationCountIfClosed`] gives for an op that is linked to another.
pub const NOT_CLOSED: isize = -1;
/// What [`bridgeOperationCountIfClosed`] gives when it has run out of ops to count.
pub const TOO_LARGE: isize = -2;

unsafe extern "C" {
    pub fn bridgeOperationName(context: MlirContext, text: *const u8, length: usize) -> *const c_void;
    pub fn bridgeOperationCreate(
        name: *const c_void,
        attributes: MlirAttribute,
        operands: *const MlirValue,
        num_operands: usize,
        results: *const MlirType,
        num_results: usize,
        successors: *const MlirBlock,
        num_successors: usize,
        num_regions: u32,
    ) -> MlirOperation;
    pub fn bridgeOperationGetOperand(op: MlirOperation, index: usize) -> MlirValue;
    pub fn bridgeOperationGetResult(op: MlirOperation, index: usize) -> MlirValue;
    pub fn bridgeOperationIsUnused(op: MlirOperation) -> bool;
    pub fn bridgeOperationListCaptures(
        op: MlirOperation,
        add: unsafe extern "C" fn(list: *mut c_void, value: MlirValue),
        list: *mut c_void,
    );
    pub fn bridgeOperationGetDictionary(op: MlirOperation) -> MlirAttribute;
    pub fn bridgeOperationSetDictionary(op: MlirOperation, dictionary: MlirAttribute);
    pub fn bridgeValueGetDefiningOperation(value: MlirValue) -> MlirOperation;
    pub fn bridgeBlockGetLastOperation(block: MlirBlock) -> MlirOperation;
    pub fn bridgeRegionGetParentOperation(region: MlirRegion) -> MlirOperation;
    pub fn bridgeBlockListOperations(
        block: MlirBlock,
        nested: bool,
        names: *const *const c_void,
        num_names: usize,
        append: unsafe extern "C" fn(list: *mut c_void, ops: *const MlirOperation, count: usize),
        list: *mut c_void,
    );
    pub fn bridgeOperationDropAllReferences(op: MlirOperation);
    pub fn bridgeBlockDropAllReferences(block: MlirBlock);
    pub fn bridgeOperationCountIfClosed(op: MlirOperation, most_ops: isize) -> isize;
}

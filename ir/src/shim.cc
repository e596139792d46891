// The public methods of MLIR that its C API lacks, or reaches only in a slow way. `shim.rs` declares these functions.

#include "mlir/CAPI/IR.h"
#include "mlir/IR/Operation.h"

using namespace mlir;

static_assert(sizeof(Operation) >= 64, "LEAST_OP_BYTES in location.rs");

namespace {

bool isInside(Operation &root, Block *block) {
  Operation *parent = block ? block->getParentOp() : nullptr;
  return parent && root.isAncestor(parent);
}

void forEachCapture(Operation &root, Operation &holder, function_ref<void(Value)> visit) {
  for (Region &region : holder.getRegions()) {
    for (Block &block : region) {
      for (Operation &op : block) {
        if (op.getNumRegions() > 0) forEachCapture(root, op, visit);
        for (Value operand : op.getOperands()) {
          Block *home = operand.getParentBlock();
          if (home != &block && !isInside(root, home)) visit(operand);
        }
      }
    }
  }
}

// Counts the operands and the uses within one op, to learn whether any of them leads out of it.
struct Links {
  Operation *root;
  intptr_t opsLeft;
  intptr_t operands = 0, uses = 0;

  void countUses(Value value) { uses += std::distance(value.use_begin(), value.use_end()); }

  // False if a link leads out, or if there are too many ops.
  bool visit(Operation &op) {
    if (--opsLeft < 0 || op.getNumSuccessors() > 0) return false;
    for (Value operand : op.getOperands()) {
      Block *block = operand.getParentBlock();
      if (&op == root || (block != op.getBlock() && !isInside(*root, block))) return false;
      ++operands;
    }
    for (Value result : op.getResults()) countUses(result);
    for (Region &region : op.getRegions()) {
      for (Block &block : region) {
        if (!block.use_empty()) return false;
        for (Value argument : block.getArguments()) countUses(argument);
        for (Operation &inner : block) {
          if (!visit(inner)) return false;
        }
      }
    }
    return true;
  }
};

using Append = void (*)(void *list, const MlirOperation *ops, size_t count);

// Hands ops to Rust in batches, since a call for each would cost more than finding it.
class Listing {
 public:
  // The names are sorted. With none, all ops are listed.
  Listing(ArrayRef<const void *> names, Append append, void *list) : names(names), append(append), list(list) {}
  ~Listing() { append(list, batch, count); }

  void add(Block &block, bool nested) {
    for (Operation &op : block) {
      if (isWanted(op)) batch[count++] = wrap(&op);
      if (count == std::size(batch)) append(list, batch, std::exchange(count, 0));
      if (!nested || op.getNumRegions() == 0) continue;
      for (Region &region : op.getRegions()) {
        for (Block &inner : region) add(inner, nested);
      }
    }
  }

 private:
  bool isWanted(Operation &op) const {
    if (names.empty()) return true;
    const void *name = op.getName().getAsOpaquePointer();
    return name >= names.front() && name <= names.back() && llvm::binary_search(names, name);
  }

  ArrayRef<const void *> names;
  Append append;
  void *list;
  size_t count = 0;
  MlirOperation batch[256];
};

}  // namespace

extern "C" {

const void *bridgeOperationName(MlirContext context, const char *text, size_t length) {
  return OperationName(StringRef(text, length), unwrap(context)).getAsOpaquePointer();
}

MlirOperation bridgeOperationCreate(const void *name, MlirAttribute attributes,
                                    const MlirValue *operands, size_t numOperands, const MlirType *results,
                                    size_t numResults, const MlirBlock *successors, size_t numSuccessors,
                                    unsigned numRegions) {
  SmallVector<Value, 8> values;
  SmallVector<Type, 4> types;
  SmallVector<Block *, 2> blocks;
  MLIRContext *context = unwrap(attributes).getContext();
  // Given the attributes here, MLIR would search them for those that the op declares.
  Operation *op = Operation::create(UnknownLoc::get(context), OperationName::getFromOpaquePointer(name),
                                    unwrapList(numResults, results, types), unwrapList(numOperands, operands, values),
                                    DictionaryAttr::get(context), /*properties=*/nullptr,
                                    unwrapList(numSuccessors, successors, blocks), numRegions);
  op->setDiscardableAttrs(cast<DictionaryAttr>(unwrap(attributes)));
  return wrap(op);
}

// Null if there is none at that position.
MlirValue bridgeOperationGetOperand(MlirOperation op, size_t index) {
  return wrap(index < unwrap(op)->getNumOperands() ? unwrap(op)->getOperand(index) : Value());
}

// Null if there is none at that position.
MlirValue bridgeOperationGetResult(MlirOperation op, size_t index) {
  return wrap(index < unwrap(op)->getNumResults() ? unwrap(op)->getResult(index) : Value());
}

bool bridgeOperationIsUnused(MlirOperation op) {
  for (unsigned index = 0; index < unwrap(op)->getNumResults(); ++index) {
    if (!unwrap(op)->getResult(index).use_empty()) return false;
  }
  return true;
}

// Hands over each operand, of the ops in `op`, that is defined outside it. An op comes after those nested in it.
void bridgeOperationListCaptures(MlirOperation op, void (*add)(void *list, MlirValue value), void *list) {
  forEachCapture(*unwrap(op), *unwrap(op), [&](Value value) { add(list, wrap(value)); });
}

MlirAttribute bridgeOperationGetDictionary(MlirOperation op) { return wrap(unwrap(op)->getRawDictionaryAttrs()); }

void bridgeOperationSetDictionary(MlirOperation op, MlirAttribute dictionary) {
  unwrap(op)->setDiscardableAttrs(cast<DictionaryAttr>(unwrap(dictionary)));
}

MlirOperation bridgeValueGetDefiningOperation(MlirValue value) { return wrap(unwrap(value).getDefiningOp()); }

MlirOperation bridgeBlockGetLastOperation(MlirBlock block) {
  return wrap(unwrap(block)->empty() ? nullptr : &unwrap(block)->back());
}

MlirOperation bridgeRegionGetParentOperation(MlirRegion region) { return wrap(unwrap(region)->getParentOp()); }

// Appends a block's ops in order. With `nested`, each is followed by those in it.
void bridgeBlockListOperations(MlirBlock block, bool nested, const void *const *names, size_t numNames, Append append,
                               void *list) {
  Listing(ArrayRef(names, numNames), append, list).add(*unwrap(block), nested);
}

void bridgeOperationDropAllReferences(MlirOperation op) { unwrap(op)->dropAllReferences(); }

void bridgeBlockDropAllReferences(MlirBlock block) { unwrap(block)->dropAllReferences(); }

// The number of ops in `op`, -1 if one of them is linked to an op outside, or -2 if there are more than `mostOps`.
intptr_t bridgeOperationCountIfClosed(MlirOperation op, intptr_t mostOps) {
  Links links{unwrap(op), mostOps};
  if (links.visit(*links.root) && links.operands == links.uses) return mostOps - links.opsLeft;
  return links.opsLeft < 0 ? -2 : -1;
}
}

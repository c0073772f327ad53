// Constraints that the three dialects share.

#ifndef HETC_COMMON
#define HETC_COMMON

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// A string from a fixed list.
class OneOf<list<string> words> : StringBasedAttr<
  CPred<"::llvm::isa<::mlir::StringAttr>($_self) && ::llvm::is_contained({\"" # !interleave(words, "\", \"")
        # "\"}, ::llvm::cast<::mlir::StringAttr>($_self).getValue())">,
  "one of " # !interleave(words, ", ")>;

def AtomicKind : OneOf<["add", "min", "max", "and", "or", "xor", "exchange", "cas"]>;

def PiecesSurroundValues : PredOpTrait<"there is one more piece of text than there are values",
  CPred<"getPieces().size() == getValues().size() + 1">>;

#endif

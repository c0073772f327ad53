// Registers the generated dialects, and exports the little that MLIR's C API lacks.
// Everything is one translation unit, because MLIR's headers take most of the time to compile.

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Registration.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

namespace hetc {
static bool isScalar(mlir::Type type) {
  if (auto integer = llvm::dyn_cast<mlir::IntegerType>(type))
    return type.isSignlessInteger(1) ||
           (!integer.isSigned() && llvm::is_contained({8u, 16u, 32u, 64u}, integer.getWidth()));
  return type.isF16() || type.isBF16() || type.isF32() || type.isF64();
}
} // namespace hetc

#include "code-dialect-decls.inc"
#include "par-dialect-decls.inc"
#include "plan-dialect-decls.inc"
#include "nv-dialect-decls.inc"
#define GET_TYPEDEF_CLASSES
#include "code-typedef-decls.inc"
#define GET_TYPEDEF_CLASSES
#include "par-typedef-decls.inc"
#define GET_OP_CLASSES
#include "code-op-decls.inc"
#define GET_OP_CLASSES
#include "par-op-decls.inc"
#define GET_OP_CLASSES
#include "plan-op-decls.inc"
#define GET_OP_CLASSES
#include "nv-op-decls.inc"

#include "code-dialect-defs.inc"
#include "par-dialect-defs.inc"
#include "plan-dialect-defs.inc"
#include "nv-dialect-defs.inc"
#define GET_TYPEDEF_CLASSES
#include "code-typedef-defs.inc"
// Each dialect's generated helpers have the same names.
#define generatedTypeParser generatedParTypeParser
#define generatedTypePrinter generatedParTypePrinter
#define GET_TYPEDEF_CLASSES
#include "par-typedef-defs.inc"
#define GET_OP_CLASSES
#include "code-op-defs.inc"
#define GET_OP_CLASSES
#include "par-op-defs.inc"
#define GET_OP_CLASSES
#include "plan-op-defs.inc"
#define GET_OP_CLASSES
#include "nv-op-defs.inc"

#include "verifiers.h"

void hetc::code::CodeDialect::initialize() {
  addTypes<PlaceType, StructType>();
  addOperations<
#define GET_OP_LIST
#include "code-op-defs.inc"
      >();
}

void hetc::par::ParDialect::initialize() {
  addTypes<BufferType>();
  addOperations<
#define GET_OP_LIST
#include "par-op-defs.inc"
      >();
}

void hetc::plan::PlanDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "plan-op-defs.inc"
      >();
}

void hetc::nv::NvDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "nv-op-defs.inc"
      >();
}

extern "C" {
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Code, code, hetc::code::CodeDialect)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Par, par, hetc::par::ParDialect)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Plan, plan, hetc::plan::PlanDialect)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Nv, nv, hetc::nv::NvDialect)

void hetcDropReferences(MlirOperation op) { unwrap(op)->dropAllReferences(); }

MlirOperation hetcPrevious(MlirOperation op) { return wrap(unwrap(op)->getPrevNode()); }

MlirOperation hetcLast(MlirBlock block) { return wrap(unwrap(block)->empty() ? nullptr : &unwrap(block)->back()); }

MlirType hetcBufferType(MlirContext context) { return wrap(hetc::par::BufferType::get(unwrap(context))); }

MlirType hetcPlaceType(MlirType element, unsigned rank) {
  return wrap(hetc::code::PlaceType::get(unwrap(element).getContext(), unwrap(element), rank));
}

bool hetcPlaceParts(MlirType type, MlirType *element, unsigned *rank) {
  auto place = llvm::dyn_cast<hetc::code::PlaceType>(unwrap(type));
  if (place) {
    *element = wrap(place.getElement());
    *rank = place.getRank();
  }
  return bool(place);
}

MlirType hetcStructType(MlirAttribute title, MlirAttribute names, MlirType fields) {
  return wrap(hetc::code::StructType::get(unwrap(fields).getContext(), llvm::cast<mlir::StringAttr>(unwrap(title)),
                                          llvm::cast<mlir::ArrayAttr>(unwrap(names)),
                                          llvm::cast<mlir::TupleType>(unwrap(fields))));
}

bool hetcStructParts(MlirType type, MlirAttribute *title, MlirAttribute *names, MlirType *fields) {
  auto record = llvm::dyn_cast<hetc::code::StructType>(unwrap(type));
  if (record) {
    *title = wrap(mlir::Attribute(record.getTitle()));
    *names = wrap(record.getNames());
    *fields = wrap(record.getFields());
  }
  return bool(record);
}

// Going through bits keeps every integer width and every float format exact.
MlirAttribute hetcNumber(MlirType type, uint64_t bits) {
  llvm::APInt number = llvm::APInt(64, bits).sextOrTrunc(unwrap(type).getIntOrFloatBitWidth());
  if (auto real = llvm::dyn_cast<mlir::FloatType>(unwrap(type)))
    return wrap(mlir::FloatAttr::get(real, llvm::APFloat(real.getFloatSemantics(), number)));
  return wrap(mlir::IntegerAttr::get(unwrap(type), number));
}

bool hetcNumberBits(MlirAttribute attribute, uint64_t *bits) {
  if (auto real = llvm::dyn_cast<mlir::FloatAttr>(unwrap(attribute)))
    *bits = real.getValue().bitcastToAPInt().zextOrTrunc(64).getZExtValue();
  else if (auto integer = llvm::dyn_cast<mlir::IntegerAttr>(unwrap(attribute)))
    *bits = integer.getValue().zextOrTrunc(64).getZExtValue();
  else
    return false;
  return true;
}
}

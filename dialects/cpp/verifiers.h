// The rules that TableGen's constraints cannot state.

using namespace mlir;
using namespace hetc;

static LogicalResult require(Operation *op, bool holds, const char *rule) {
  return holds ? success() : op->emitOpError("breaks the rule that ") << rule;
}

static bool isElement(Type type) { return isScalar(type) || isa<code::StructType>(type); }

static code::PlaceType placeOf(Value value) { return cast<code::PlaceType>(value.getType()); }

LogicalResult code::PlaceType::verify(function_ref<InFlightDiagnostic()> error, Type element, unsigned rank) {
  return isElement(element) && rank <= 8 ? success() : error() << "a place holds scalars or structs, up to rank 8";
}

LogicalResult code::StructType::verify(function_ref<InFlightDiagnostic()> error, StringAttr, ArrayAttr names,
                                       TupleType fields) {
  auto isField = [](Type type) {
    auto array = dyn_cast<RankedTensorType>(type);
    return array ? array.hasStaticShape() && array.getRank() <= 8 && isElement(array.getElementType())
                 : isElement(type);
  };
  bool valid = names.size() == fields.size() && llvm::all_of(names, llvm::IsaPred<StringAttr>) &&
               llvm::all_of(fields.getTypes(), isField);
  return valid ? success() : error() << "each field has a name, and is a scalar, a struct or a static tensor";
}

LogicalResult code::FuncOp::verify() {
  auto inputs = getFunctionType().getInputs();
  return require(*this,
                 getBody().getArgumentTypes() == inputs && getNames().size() == inputs.size() &&
                     getMutables().size() == inputs.size(),
                 "each parameter has a block argument, a name and a mutability");
}

static LogicalResult verifyCall(Operation *op, FlatSymbolRefAttr name, ValueRange inputs, bool kernel,
                                SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<code::FuncOp>(op, name);
  return require(op,
                 callee && callee.getKernel() == kernel && inputs.getTypes() == callee.getFunctionType().getInputs() &&
                     op->getResultTypes() == callee.getFunctionType().getResults(),
                 "its callee exists and has the same type");
}

LogicalResult code::CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCall(*this, getCalleeAttr(), getInputs(), false, symbols);
}

LogicalResult code::LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCall(*this, getCalleeAttr(), getInputs(), true, symbols);
}

LogicalResult code::BuiltinOp::verify() {
  auto among = [&](std::initializer_list<StringRef> kinds) { return llvm::is_contained(kinds, getKind()); };
  size_t count = among({"clamp", "fma"}) ? 3 : among({"min", "max", "pow", "atan2", "mul_hi"}) ? 2 : 1;
  if (getInputs().size() != count || !llvm::all_equal(getInputs().getTypes()))
    return require(*this, false, "it has its built-in's number of inputs, all of one type");
  Type input = getInputs()[0].getType(), result = getType();
  bool takesFloat = !among({"popcount", "leading_zeros", "trailing_zeros", "reverse_bits", "mul_hi", "from_bits"});
  bool inputFits = among({"abs", "min", "max", "clamp"}) || isa<FloatType>(input) == takesFloat;
  bool resultFits = among({"is_nan"}) ? result.isInteger(1)
                    : among({"to_bits", "from_bits"})
                        ? isa<FloatType>(result) != takesFloat &&
                              result.getIntOrFloatBitWidth() == input.getIntOrFloatBitWidth()
                        : result == input;
  return require(*this, inputFits && resultFits, "its types suit its built-in");
}

LogicalResult code::VarOp::verify() {
  return require(*this, getSizes().size() == getType().getRank(), "each axis has a size");
}

LogicalResult code::DimOp::verify() {
  return require(*this, getAxis() < placeOf(getPlace()).getRank(), "the axis exists");
}

LogicalResult code::IndexOp::verify() {
  auto whole = placeOf(getPlace());
  return require(*this,
                 whole.getElement() == getType().getElement() &&
                     whole.getRank() == getType().getRank() + getIndices().size(),
                 "each index removes one axis");
}

LogicalResult code::SliceOp::verify() { return require(*this, getType().getRank() > 0, "it slices an array"); }

LogicalResult code::FieldOp::verify() {
  auto record = dyn_cast<StructType>(placeOf(getPlace()).getElement());
  if (!record || placeOf(getPlace()).getRank() != 0 || getPosition() >= record.getFields().size())
    return require(*this, false, "the field exists");
  Type field = record.getFields().getType(getPosition());
  auto array = dyn_cast<RankedTensorType>(field);
  return require(*this,
                 getType().getElement() == (array ? array.getElementType() : field) &&
                     getType().getRank() == (array ? array.getRank() : 0),
                 "the result has the field's type");
}

LogicalResult code::ReshapeOp::verify() {
  auto source = placeOf(getPlace());
  return require(*this,
                 source.getRank() > 0 && source.getElement() == getType().getElement() && !getSizes().empty() &&
                     getSizes().size() == getType().getRank(),
                 "it turns an array into one of the same elements, with a size for each axis");
}

LogicalResult code::AtomicOp::verify() {
  SmallVector<Type> expected(getKind() == "cas" ? 2 : 1, getType());
  return require(*this, getInputs().getTypes() == expected, "its inputs have the place's type");
}

LogicalResult code::ForOp::verify() {
  return require(*this, getBody().getNumArguments() == 1 && getBody().getArgument(0).getType().isSignlessInteger(64),
                 "the body takes one i64");
}

static LogicalResult verifyInLoop(Operation *op) {
  Operation *outer = op->getParentOp();
  while (isa<code::IfOp>(outer))
    outer = outer->getParentOp();
  return require(op, isa<code::ForOp, code::WhileOp>(outer), "it stands in a loop");
}

LogicalResult code::BreakOp::verify() { return verifyInLoop(*this); }

LogicalResult code::ContinueOp::verify() { return verifyInLoop(*this); }

LogicalResult code::YieldOp::verify() {
  Operation *outer = (*this)->getParentOp();
  SmallVector<Type> expected(outer->getResultTypes());
  if (isa<WhileOp>(outer) && (*this)->getParentRegion() == &outer->getRegion(0))
    expected.push_back(IntegerType::get(getContext(), 1));
  return require(*this, isa<IfOp, ForOp, WhileOp>(outer) && getValues().getTypes() == expected,
                 "it gives a branch or a loop the values due");
}

LogicalResult code::ReturnOp::verify() {
  Operation *outer = (*this)->getParentOp();
  while (isa<IfOp, ForOp, WhileOp>(outer))
    outer = outer->getParentOp();
  auto function = dyn_cast<FuncOp>(outer);
  bool fits = function ? getValues().getTypes() == function.getFunctionType().getResults()
                       : isa<InlinedOp>(outer) && getValues().getTypes() == outer->getResultTypes();
  return require(*this, fits, "it gives its function the results due");
}

LogicalResult par::ForOp::verify() {
  SmallVector<Type> arguments(getOperandTypes());
  Block &body = getBody().front();
  bool yields = !body.empty() && isa<YieldOp>(body.back()) && body.back().getOperandTypes() == getResultTypes();
  if (failed(require(*this,
                     body.getArgumentTypes() == arguments && getInits().getTypes() == getResultTypes() && yields &&
                         getReductions().size() == getNumResults(),
                     "each accumulator has a start, a reduction, an argument, a yielded value and a result")))
    return failure();
  for (auto [position, kind] : llvm::enumerate(getReductions().getAsValueRange<StringAttr>()))
    if (kind == "follow" && (position == 0 || !getResultTypes()[position - 1].isSignlessInteger(64)))
      return require(*this, false, "`follow` comes after an i64 accumulator");
  return success();
}

LogicalResult par::KernelOp::verify() {
  Block &body = getBody().front();
  bool ends = !body.empty() && isa<YieldOp>(body.back()) && body.back().getNumOperands() == 0;
  return require(*this, getTrips().size() == 6 && body.getArgumentTypes() == getOperandTypes() && ends,
                 "it has six counts, and a body that takes six ids and yields nothing");
}

LogicalResult plan::LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto task = symbols.lookupNearestSymbolFrom<TaskOp>(*this, getCalleeAttr());
  return require(*this, task && task.getBody().getArgumentTypes() == getInputs().getTypes(),
                 "its task exists and takes these inputs");
}

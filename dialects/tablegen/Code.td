// The code model: the source program, typed and structured, with nothing lost.
//
// Scalars are SSA values: `i1` is bool, `iN` is signed and `uiN` unsigned. Everything that has an address is a
// place: every array, every struct and every mutable scalar. Operations that select part of a place alias it.
// Value semantics are explicit: wherever the source uses an array or a struct as a value (a binding, an
// argument that is not `mut`, a right side, a result, a branch's value), that value is a place which nothing
// else refers to, made by `code.var`, `code.clone`, `code.call` or `code.if`. Indices and sizes are `i64`.

#ifndef HETC_CODE
#define HETC_CODE

include "Common.td"

def Code_Dialect : Dialect {
  let name = "code";
  let cppNamespace = "::hetc::code";
  let useDefaultTypePrinterParser = 1;
}

def Code_Place : TypeDef<Code_Dialect, "Place"> {
  let mnemonic = "place";
  let summary = "contiguous row-major storage of scalars or structs, of rank 0 to 8";
  let parameters = (ins "::mlir::Type":$element, "unsigned":$rank);
  let assemblyFormat = "`<` $element `,` $rank `>`";
  let genVerifyDecl = 1;
}

def Code_Struct : TypeDef<Code_Dialect, "Struct"> {
  let mnemonic = "struct";
  let summary = "named fields in C layout; an array field is a tensor type";
  let parameters = (ins "::mlir::StringAttr":$title, "::mlir::ArrayAttr":$names, "::mlir::TupleType":$fields);
  let assemblyFormat = "`<` $title `,` $names `,` $fields `>`";
  let genVerifyDecl = 1;
}

def Code_Scalar : Type<CPred<"::hetc::isScalar($_self)">, "a Het scalar">;
def Code_Any : AnyTypeOf<[Code_Scalar, Code_Place]>;

class Code_Op<string mnemonic, list<Trait> traits = []> : Op<Code_Dialect, mnemonic, traits>;

def Code_FuncOp : Code_Op<"func", [IsolatedFromAbove, Symbol]> {
  let summary = "one instance of a function";
  let description = [{
    A scalar parameter that is not `mut` is a scalar, and every other parameter is a place. `signature`, the
    JSON of an entry point, marks a function that callers outside the module reach; it checks the arguments'
    sizes, and writes only its `mut` parameters. `library` marks the implementation of a float built-in or one
    of its helpers. No function is recursive.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$function_type, StrArrayAttr:$names,
                       DenseBoolArrayAttr:$mutables, UnitAttr:$kernel, UnitAttr:$library,
                       OptionalAttr<StrAttr>:$signature);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$sym_name $names `:` $function_type attr-dict-with-keyword $body";
  let hasVerifier = 1;
}

def Code_CallOp : Code_Op<"call", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "calls a function, whose sizes the caller has checked";
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<Code_Any>:$inputs);
  let results = (outs Variadic<Code_Any>:$outputs);
  let assemblyFormat = "$callee `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)";
}

def Code_InlinedOp : Code_Op<"inlined"> {
  let summary = "the body of a function that returns early; `code.return` leaves it";
  let results = (outs Variadic<Code_Any>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "(`->` `(` type($outputs)^ `)`)? attr-dict-with-keyword $body";
}

def Code_LaunchOp : Code_Op<"launch", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "runs an explicit kernel; fails if a group count is negative";
  let arguments = (ins FlatSymbolRefAttr:$callee, ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<3>]>:$threads,
                       I64:$x, I64:$y, I64:$z, Variadic<Code_Any>:$inputs);
  let assemblyFormat = [{
    $callee `(` ($inputs^ `:` type($inputs))? `)` `groups` `(` $x `,` $y `,` $z `)` `threads` $threads attr-dict
  }];
}

// Scalars

def Code_ConstantOp : Code_Op<"constant", [Pure, AllTypesMatch<["value", "result"]>]> {
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs Code_Scalar:$result);
  let assemblyFormat = "attr-dict $value";
}

def Code_UnaryOp : Code_Op<"unary", [Pure, AllTypesMatch<["input", "result"]>]> {
  let arguments = (ins OneOf<["neg", "not"]>:$kind, Code_Scalar:$input);
  let results = (outs Code_Scalar:$result);
  let assemblyFormat = "$kind $input attr-dict `:` type($result)";
}

def Code_BinaryOp : Code_Op<"binary", [AllTypesMatch<["lhs", "rhs", "result"]>]> {
  let summary = "arithmetic; integer `div` and `rem` fail on a zero divisor";
  let arguments = (ins OneOf<["add", "sub", "mul", "div", "rem", "and", "or", "xor", "shl", "shr"]>:$kind,
                       Code_Scalar:$lhs, Code_Scalar:$rhs);
  let results = (outs Code_Scalar:$result);
  let assemblyFormat = "$kind $lhs `,` $rhs attr-dict `:` type($result)";
}

def Code_CompareOp : Code_Op<"compare", [Pure, AllTypesMatch<["lhs", "rhs"]>]> {
  let arguments = (ins OneOf<["eq", "ne", "lt", "le", "gt", "ge"]>:$kind, Code_Scalar:$lhs, Code_Scalar:$rhs);
  let results = (outs I1:$result);
  let assemblyFormat = "$kind $lhs `,` $rhs attr-dict `:` type($lhs)";
}

def Code_CastOp : Code_Op<"cast", [Pure]> {
  let summary = "the source's `as`";
  let arguments = (ins Code_Scalar:$input);
  let results = (outs Code_Scalar:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}

def Code_BuiltinOp : Code_Op<"builtin", [Pure]> {
  let summary = "a built-in function of scalars";
  let arguments = (ins OneOf<["abs", "min", "max", "clamp", "sqrt", "rsqrt", "exp", "exp2", "log", "log2", "pow",
                              "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "tanh", "erf", "floor", "ceil",
                              "round", "trunc", "fma", "is_nan", "popcount", "leading_zeros", "trailing_zeros",
                              "to_bits", "from_bits", "log1p", "expm1", "erfc", "reverse_bits", "mul_hi"]>:$kind,
                       Variadic<Code_Scalar>:$inputs);
  let results = (outs Code_Scalar:$result);
  let assemblyFormat = "$kind `(` $inputs `)` attr-dict `:` functional-type($inputs, $result)";
  let hasVerifier = 1;
}

// Places

def Code_VarOp : Code_Op<"var"> {
  let summary = "new storage, all zero unless `shared`; fails on a negative size";
  let arguments = (ins StrAttr:$title, Variadic<I64>:$sizes, UnitAttr:$shared);
  let results = (outs Code_Place:$result);
  let assemblyFormat = "$title (`[` $sizes^ `]`)? attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Code_TableOp : Code_Op<"table", [Pure]> {
  let summary = "a constant array or struct, as its little-endian bytes; it is never written";
  let arguments = (ins StrAttr:$title, DenseI64ArrayAttr:$shape, DenseI8ArrayAttr:$bytes);
  let results = (outs Code_Place:$result);
  let assemblyFormat = "$title $shape `=` $bytes attr-dict `:` qualified(type($result))";
}

def Code_CloneOp : Code_Op<"clone", [AllTypesMatch<["source", "result"]>]> {
  let summary = "new storage that holds a copy of a place";
  let arguments = (ins StrAttr:$title, Code_Place:$source);
  let results = (outs Code_Place:$result);
  let assemblyFormat = "$title `=` $source attr-dict `:` qualified(type($result))";
}

def Code_DimOp : Code_Op<"dim", [Pure]> {
  let arguments = (ins Code_Place:$place, I64Attr:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "$place `,` $axis attr-dict `:` qualified(type($place))";
  let hasVerifier = 1;
}

def Code_IndexOp : Code_Op<"index"> {
  let summary = "the part of a place at some leading indices; fails out of bounds";
  let arguments = (ins Code_Place:$place, Variadic<I64>:$indices, UnitAttr:$unchecked);
  let results = (outs Code_Place:$result);
  let assemblyFormat = "$place `[` $indices `]` attr-dict `:` qualified(type($place)) `->` qualified(type($result))";
  let hasVerifier = 1;
}

def Code_SliceOp : Code_Op<"slice", [AllTypesMatch<["place", "result"]>]> {
  let summary = "a range of a place's first axis; fails unless 0 <= low <= high <= size";
  let arguments = (ins Code_Place:$place, I64:$low, I64:$high, UnitAttr:$unchecked);
  let results = (outs Code_Place:$result);
  let assemblyFormat = "$place `[` $low `to` $high `]` attr-dict `:` qualified(type($place))";
  let hasVerifier = 1;
}

def Code_FieldOp : Code_Op<"field", [Pure]> {
  let summary = "a field of a struct, by its position";
  let arguments = (ins Code_Place:$place, I64Attr:$position);
  let results = (outs Code_Place:$result);
  let assemblyFormat = "$place `,` $position attr-dict `:` qualified(type($place)) `->` qualified(type($result))";
  let hasVerifier = 1;
}

def Code_ReshapeOp : Code_Op<"reshape"> {
  let summary = "the same elements in another shape; fails on a negative size or another count";
  let arguments = (ins Code_Place:$place, Variadic<I64>:$sizes);
  let results = (outs Code_Place:$result);
  let assemblyFormat = "$place `[` $sizes `]` attr-dict `:` qualified(type($place)) `->` qualified(type($result))";
  let hasVerifier = 1;
}

class Code_Holds<string value> : TypesMatchWith<"the place holds one such scalar", value, "place",
  "::hetc::code::PlaceType::get($_self.getContext(), $_self, 0)">;

def Code_LoadOp : Code_Op<"load", [Code_Holds<"result">]> {
  let arguments = (ins Code_Place:$place);
  let results = (outs Code_Scalar:$result);
  let assemblyFormat = "$place attr-dict `:` type($result)";
}

def Code_StoreOp : Code_Op<"store", [Code_Holds<"value">]> {
  let arguments = (ins Code_Scalar:$value, Code_Place:$place);
  let assemblyFormat = "$value `to` $place attr-dict `:` type($value)";
}

def Code_AtomicOp : Code_Op<"atomic", [Code_Holds<"result">]> {
  let summary = "updates a scalar and gives its old value; `cas` takes the expected value first";
  let arguments = (ins AtomicKind:$kind, Code_Place:$place, Variadic<Code_Scalar>:$inputs);
  let results = (outs Code_Scalar:$result);
  let assemblyFormat = "$kind $place `(` $inputs `:` type($inputs) `)` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Code_CopyOp : Code_Op<"copy", [AllTypesMatch<["source", "target"]>]> {
  let summary = "assigns a place that is the same as the target or apart from it; fails if the shapes differ";
  let description = [{ `consume` says that nothing reads the source again. }];
  let arguments = (ins Code_Place:$source, Code_Place:$target, UnitAttr:$consume);
  let assemblyFormat = "$source `to` $target attr-dict `:` qualified(type($target))";
}

def Code_SwapOp : Code_Op<"swap", [AllTypesMatch<["lhs", "rhs"]>]> {
  let summary = "exchanges two places; fails if the shapes differ, or if they overlap and are not the same";
  let arguments = (ins Code_Place:$lhs, Code_Place:$rhs);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` qualified(type($lhs))";
}

def Code_DisjointOp : Code_Op<"disjoint"> {
  let summary = "fails if two `mut` arguments share a byte";
  let arguments = (ins Code_Place:$lhs, Code_Place:$rhs);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` qualified(type($lhs)) `,` qualified(type($rhs))";
}

// Control flow

def Code_IfOp : Code_Op<"if"> {
  let arguments = (ins I1:$condition);
  let results = (outs Variadic<Code_Any>:$outputs);
  let regions = (region SizedRegion<1>:$then_body, SizedRegion<1>:$else_body);
  let assemblyFormat = "$condition (`->` `(` type($outputs)^ `)`)? attr-dict-with-keyword $then_body `else` $else_body";
}

def Code_ForOp : Code_Op<"for"> {
  let summary = "a counted loop, located at its keyword; fails on a zero step";
  let description = [{ `reduce` holds the places that `@reduce` names, and implies `parallel`. }];
  let arguments = (ins StrAttr:$title, I64:$low, I64:$high, I64:$step, Variadic<Code_Place>:$reduce,
                       UnitAttr:$inclusive, UnitAttr:$parallel, UnitAttr:$expect_parallel, UnitAttr:$sequential);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $title `in` $low `to` $high `step` $step (`reduce` `(` $reduce^ `:` qualified(type($reduce)) `)`)?
    attr-dict-with-keyword $body
  }];
  let hasVerifier = 1;
}

def Code_WhileOp : Code_Op<"while"> {
  let summary = "repeats its body while its test yields true";
  let regions = (region SizedRegion<1>:$test, SizedRegion<1>:$body);
  let assemblyFormat = "attr-dict-with-keyword $test `do` $body";
}

class Code_Exit<string mnemonic> : Code_Op<mnemonic, [Terminator]> {
  let assemblyFormat = "attr-dict";
  let hasVerifier = 1;
}

def Code_BreakOp : Code_Exit<"break">;
def Code_ContinueOp : Code_Exit<"continue">;

def Code_YieldOp : Code_Exit<"yield"> {
  let summary = "ends a branch, a loop's body or a `while`'s test";
  let arguments = (ins Variadic<Code_Any>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Code_ReturnOp : Code_Exit<"return"> {
  let summary = "leaves the nearest `code.inlined` or `code.func`";
  let arguments = (ins Variadic<Code_Any>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Code_UnreachableOp : Code_Op<"unreachable", [Terminator]> {
  let summary = "ends a block whose end no path reaches";
  let assemblyFormat = "attr-dict";
}

def Code_NoFusionOp : Code_Op<"no_fusion"> {
  let summary = "an edge of a `@no_fusion` statement";
  let assemblyFormat = "attr-dict";
}

// Messages

def Code_CheckOp : Code_Op<"check", [PiecesSurroundValues]> {
  let summary = "an `assert` or a size check; `input` blames the entry point's arguments";
  let arguments = (ins I1:$condition, StrArrayAttr:$pieces, Variadic<Code_Scalar>:$values, UnitAttr:$input);
  let assemblyFormat = "$condition `else` $pieces (`(` $values^ `:` type($values) `)`)? attr-dict";
}

def Code_PrintOp : Code_Op<"print", [PiecesSurroundValues]> {
  let arguments = (ins StrArrayAttr:$pieces, Variadic<Code_Scalar>:$values);
  let assemblyFormat = "$pieces (`(` $values^ `:` type($values) `)`)? attr-dict";
}

// Explicit kernels

def Code_PositionOp : Code_Op<"position", [Pure]> {
  let arguments = (ins OneOf<["global_id", "local_id", "group_id", "group_size", "group_count"]>:$kind,
                       ConfinedAttr<I64Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "$kind $axis attr-dict";
}

def Code_BarrierOp : Code_Op<"barrier"> {
  let assemblyFormat = "attr-dict";
}

def Code_CollectiveOp : Code_Op<"collective"> {
  let summary = "combines one value from each thread of a group or a warp";
  let arguments = (ins OneOf<["group_sum", "group_min", "group_max", "group_scan", "group_broadcast", "warp_sum",
                              "warp_min", "warp_max", "warp_shuffle", "warp_ballot"]>:$kind,
                       Code_Scalar:$input, Optional<I64>:$thread);
  let results = (outs Code_Scalar:$result);
  let assemblyFormat = "$kind $input (`from` $thread^)? attr-dict `:` type($input) `->` type($result)";
}

#endif

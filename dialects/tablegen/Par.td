// What was proved about loops, and the memory that they work on.
//
// Around these operations stand upstream's `func`, `scf`, `arith`, `math` and `vector`. Integers are signless,
// every `scf.for` counts from 0 in steps of 1, and all arithmetic is total, so it may move freely:
// until `expand-arithmetic`, dividing by zero counts as dividing by one, and the least integer by -1 wraps.

#ifndef HETC_PAR
#define HETC_PAR

include "Common.td"

def Par_Dialect : Dialect {
  let name = "par";
  let cppNamespace = "::hetc::par";
  let useDefaultTypePrinterParser = 1;
}

def Par_Buffer : TypeDef<Par_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "bytes that no other buffer value refers to";
}

def Par_Scalar : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;
def Par_Data : AnyTypeOf<[Par_Scalar, FixedVectorOfRank<[1]>]>;

class Par_Op<string mnemonic, list<Trait> traits = []> : Op<Par_Dialect, mnemonic, traits>;

def Par_ForOp : Par_Op<"for", [AttrSizedOperandSegments]> {
  let summary = "a nest whose iterations may run in any order, or at once";
  let description = [{
    The body takes one counter for each of `trips`, then the accumulators, and yields the accumulators. Run in
    order it is an ordinary loop. It may also be run in parts, each from its reduction's neutral value, whose
    results are then combined. `follow` takes the value from the part that has the greater previous accumulator.
  }];
  let arguments = (ins Variadic<I64>:$trips, Variadic<Par_Scalar>:$inits,
    TypedArrayAttrBase<OneOf<["add", "mul", "and", "or", "xor", "min", "max", "umin", "umax", "follow"]>,
                       "reductions">:$reductions);
  let results = (outs Variadic<Par_Scalar>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    ` ` `[` $trips `]` `reduce` $reductions (`from` `(` $inits^ `:` type($inits) `)`)? (`->` `(` type($outputs)^ `)`)?
    attr-dict-with-keyword $body
  }];
  let hasVerifier = 1;
}

def Par_YieldOp : Par_Op<"yield", [Terminator, ParentOneOf<["ForOp", "KernelOp"]>]> {
  let arguments = (ins Variadic<Par_Scalar>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Par_TripsOp : Par_Op<"trips", [Pure]> {
  let summary = "how often a source loop runs, or the greatest `i64` if that is less";
  let arguments = (ins I64:$low, I64:$high, I64:$step, UnitAttr:$inclusive);
  let results = (outs I64:$result);
  let assemblyFormat = "$low `to` $high `step` $step attr-dict";
}

def Par_SizeOp : Par_Op<"size", [Pure]> {
  let summary = "an argument's size, which the runtime keeps within the limit on arrays";
  let arguments = (ins I64:$input);
  let results = (outs I64:$result);
  let assemblyFormat = "$input attr-dict";
}

def Par_SaturateOp : Par_Op<"saturate", [Pure]> {
  let summary = "truncates a float to the nearest integer that the type holds; NaN gives 0";
  let arguments = (ins AnyFloat:$input, UnitAttr:$is_unsigned);
  let results = (outs AnySignlessInteger:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}

def Par_AllocOp : Par_Op<"alloc"> {
  let summary = "a buffer of zeros that lives to the end of its block";
  let description = [{ A `shared` one belongs to a GPU's group, and starts undefined. }];
  let arguments = (ins StrAttr:$title, Variadic<I64>:$shape, ConfinedAttr<I64Attr, [IntNonNegative]>:$element_bytes,
                       UnitAttr:$shared);
  let results = (outs Par_Buffer:$result);
  let assemblyFormat = "$title `[` $shape `]` `x` $element_bytes attr-dict";
}

def Par_TableOp : Par_Op<"table", [Pure]> {
  let summary = "constant bytes, present wherever the code runs";
  let arguments = (ins StrAttr:$title, DenseI8ArrayAttr:$bytes);
  let results = (outs Par_Buffer:$result);
  let assemblyFormat = "$title `=` $bytes attr-dict";
}

// An access sees the whole buffer as a row-major array of its scalar type. Each index is within its size.
// A struct is one more axis, so accesses of different scalar types never meet. A vector is consecutive
// scalars, aligned to its size if `aligned`.
class Par_Access<string mnemonic, list<Trait> traits = []> : Par_Op<mnemonic, traits # [SameVariadicOperandSize]> {
  dag place = (ins Par_Buffer:$buffer, Variadic<I64>:$indices, Variadic<I64>:$shape);
  string placeFormat = "$buffer `[` $indices `]` `in` `[` $shape `]` attr-dict `:` ";
}

def Par_LoadOp : Par_Access<"load"> {
  let arguments = !con(place, (ins UnitAttr:$aligned));
  let results = (outs Par_Data:$result);
  let assemblyFormat = placeFormat # "type($result)";
}

def Par_StoreOp : Par_Access<"store"> {
  let arguments = !con((ins Par_Data:$value), place, (ins UnitAttr:$aligned));
  let assemblyFormat = "$value `to` " # placeFormat # "type($value)";
}

def Par_AtomicOp : Par_Access<"atomic", [AllTypesMatch<["value", "result"]>]> {
  let arguments = !con((ins OneOf<["add", "and", "or", "xor", "min", "max", "umin", "umax", "exchange"]>:$kind,
                            AnyTypeOf<[I32, I64, F32, F64]>:$value), place);
  let results = (outs Par_Scalar:$result);
  let assemblyFormat = "$kind $value `to` " # placeFormat # "type($value)";
}

def Par_CasOp : Par_Access<"cas", [AllTypesMatch<["expected", "value", "result"]>]> {
  let arguments = !con((ins AnyTypeOf<[I32, I64]>:$expected, Par_Scalar:$value), place);
  let results = (outs Par_Scalar:$result);
  let assemblyFormat = "$expected `,` $value `to` " # placeFormat # "type($value)";
}

def Par_SwapOp : Par_Op<"swap"> {
  let summary = "exchanges two buffers of `count` units each";
  let arguments = (ins Par_Buffer:$lhs, Par_Buffer:$rhs, I64:$count, TypeAttr:$unit);
  let assemblyFormat = "$lhs `,` $rhs `[` $count `]` attr-dict `:` $unit";
}

def Par_MoveOp : Par_Op<"move"> {
  let summary = "gives the target the source's contents and size; only the host can";
  let arguments = (ins Par_Buffer:$source, Par_Buffer:$target);
  let assemblyFormat = "$source `to` $target attr-dict";
}

def Par_FenceOp : Par_Op<"fence"> {
  let summary = "nothing is fused across it; `fuse` removes it";
  let assemblyFormat = "attr-dict";
}

def Par_KernelOp : Par_Op<"kernel"> {
  let summary = "an explicit kernel, whose body every thread runs";
  let description = [{
    `trips` counts the groups and then the threads of a group, each from the slowest axis; the body takes the six
    ids. It may hold `gpu.barrier`, `par.shuffle` and `shared` allocations, which all threads of a group reach.
  }];
  let arguments = (ins Variadic<I64>:$trips);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "` ` `[` $trips `]` attr-dict-with-keyword $body";
  let hasVerifier = 1;
}

def Par_ShuffleOp : Par_Op<"shuffle"> {
  let summary = "the value that one lane, 0 to 31, of this thread's warp of 32 gives";
  let arguments = (ins I32:$value, I32:$lane);
  let results = (outs I32:$result);
  let assemblyFormat = "$value `from` $lane attr-dict";
}

def Par_TypesDescribeValues : PredOpTrait<"each value has a source type",
  CPred<"getTypes().size() == getValues().size()">>;

def Par_CheckOp : Par_Op<"check", [PiecesSurroundValues, Par_TypesDescribeValues]> {
  let summary = "stops the call unless its condition holds; it creates no dependence";
  let arguments = (ins I1:$condition, StrArrayAttr:$pieces, Variadic<Par_Scalar>:$values, TypeArrayAttr:$types,
                       UnitAttr:$input);
  let assemblyFormat = "$condition `else` $pieces (`(` $values^ `:` type($values) `)`)? `as` $types attr-dict";
}

def Par_PrintOp : Par_Op<"print", [PiecesSurroundValues, Par_TypesDescribeValues]> {
  let arguments = (ins StrArrayAttr:$pieces, Variadic<Par_Scalar>:$values, TypeArrayAttr:$types);
  let assemblyFormat = "$pieces (`(` $values^ `:` type($values) `)`)? `as` $types attr-dict";
}

#endif

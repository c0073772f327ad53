// The host's plan: tasks, their launches, and the transfers between them, inside ordinary control flow.
//
// One plan serves every target. A target implements the task `@T` as a stub, the function `@T.gpu` or
// `@T.cpu`, which runs on the host, takes the task's arguments and starts kernels or threads.

#ifndef HETC_PLAN
#define HETC_PLAN

include "Par.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::hetc::plan";
}

def Plan_Intent : OneOf<["read", "update", "overwrite"]>;

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;

def Plan_TaskOp : Plan_Op<"task", [IsolatedFromAbove, Symbol]> {
  let summary = "loads of scalars and arithmetic on them, one `par.for`, then the stores of its results";
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $body";
}

def Plan_EndOp : Plan_Op<"end", [Terminator, HasParent<"TaskOp">]> {
  let assemblyFormat = "attr-dict";
}

class Plan_Start<string mnemonic, list<Trait> traits = []> : Plan_Op<mnemonic, traits> {
  string inputsFormat = "$callee `(` ($inputs^ `:` type($inputs))? `)` attr-dict";
}

def Plan_LaunchOp : Plan_Start<"launch", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "starts a task on the call's device, where its buffers are already placed";
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$inputs);
  let assemblyFormat = inputsFormat;
}

def Plan_DispatchOp : Plan_Start<"dispatch"> {
  let summary = "in a stub: queues a kernel of the `gpu.module`";
  let arguments = (ins FlatSymbolRefAttr:$callee, I64:$groups, Variadic<AnyType>:$inputs);
  let assemblyFormat = "$groups `groups` `of` " # inputsFormat;
}

def Plan_ForkOp : Plan_Start<"fork"> {
  let summary = "in a stub: calls a function on the CPU's threads, with each chunk's number before the inputs";
  let arguments = (ins FlatSymbolRefAttr:$callee, I64:$chunks, Variadic<AnyType>:$inputs);
  let assemblyFormat = "$chunks `chunks` `of` " # inputsFormat;
}

def Plan_VectorBytesOp : Plan_Op<"vector_bytes", [Pure]> {
  let summary = "in a stub: the width of the CPU's vectors, a constant in each copy of the host code";
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

def Plan_PrefetchOp : Plan_Op<"prefetch"> {
  let summary = "in a worker: a hint that the byte at this offset, which need not exist, is needed soon";
  let arguments = (ins Par_Buffer:$buffer, I64:$offset);
  let assemblyFormat = "$buffer `at` $offset attr-dict";
}

def Plan_ProcessorsOp : Plan_Op<"processors", [Pure]> {
  let summary = "in a stub: the CPU's threads, or the GPU's multiprocessors";
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

def Plan_HasOneRange : PredOpTrait<"a range is a start and an end",
  CPred<"getRange().empty() || getRange().size() == 2">>;

class Plan_Transfer<string mnemonic> : Plan_Op<mnemonic, [Plan_HasOneRange]> {
  let description = [{
    It concerns those bytes of `range`, a start and an end, that exist; with no range, all. Bytes move only if this
    side lacks them, and never for `overwrite`. Unless the intent is `read`, the other side then lacks them.
  }];
  let arguments = (ins Par_Buffer:$buffer, Variadic<I64>:$range, Plan_Intent:$intent);
  let assemblyFormat = "$buffer (`[` $range^ `]`)? `to` $intent attr-dict";
}

def Plan_UploadOp : Plan_Transfer<"upload"> { let summary = "readies a buffer for tasks"; }
def Plan_DownloadOp : Plan_Transfer<"download"> { let summary = "readies a buffer for the host's accesses"; }

def Plan_IsAwayOp : Plan_Op<"is_away"> {
  let summary = "whether the host lacks something that the device wrote in a buffer";
  let arguments = (ins Par_Buffer:$buffer);
  let results = (outs I1:$result);
  let assemblyFormat = "$buffer attr-dict";
}

def Plan_AwaitChecksOp : Plan_Op<"await_checks"> {
  let summary = "ends the call if a task that was launched so far fails";
  let assemblyFormat = "attr-dict";
}

def Plan_FreeOp : Plan_Op<"free"> {
  let summary = "ends a buffer's life; of an argument, only its life on the device";
  let arguments = (ins Par_Buffer:$buffer);
  let assemblyFormat = "$buffer attr-dict";
}

// Portable kernels, for devices on which a thread may not leave while others wait at a barrier, spell out
// their checks with these.

def Plan_ReportOp : Plan_Op<"report", [PiecesSurroundValues, Par_TypesDescribeValues]> {
  let summary = "records a failed check, unless another thread has; the thread goes on";
  let arguments = (ins StrArrayAttr:$pieces, Variadic<Par_Scalar>:$values, TypeArrayAttr:$types);
  let assemblyFormat = "$pieces (`(` $values^ `:` type($values) `)`)? `as` $types attr-dict";
}

def Plan_FailedOp : Plan_Op<"failed"> {
  let summary = "whether any thread of this or an earlier kernel has reported; read anew each time";
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def Plan_LeaveOp : Plan_Op<"leave"> {
  let summary = "ends this thread if the condition holds";
  let arguments = (ins I1:$condition);
  let assemblyFormat = "`if` $condition attr-dict";
}

def Plan_HasWarpsOp : Plan_Op<"has_warps", [Pure]> {
  let summary = "whether the device can run `par.shuffle`, which stands only where this holds";
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

// Vulkan's cooperative matrices. Only a kernel that names its `factors` holds their operations, only SPIR-V implements
// it, and the whole group runs each operation together. Starts and pitches count bytes of shared memory, and are
// multiples of 16.

def Plan_HasMatricesOp : Plan_Op<"has_matrices", [Pure]> {
  let summary = "in a stub: whether the device runs the kernels that have these factors";
  let arguments = (ins OneOf<["f16", "bf16", "i8", "u8"]>:$factors);
  let results = (outs I1:$result);
  let assemblyFormat = "$factors attr-dict";
}

def Plan_NewSumsOp : Plan_Op<"new_sums"> {
  let summary = "a tile of zeros, in the registers of the subgroups, which stand `across` in a row";
  let arguments = (ins I64Attr:$rows, I64Attr:$columns, I64Attr:$across);
  let results = (outs Par_Buffer:$sums);
  let assemblyFormat = "$rows `by` $columns attr-dict";
}

def Plan_AddProductOp : Plan_Op<"add_product"> {
  let summary = "adds the product of two operands in shared memory, whose rows run along the depth or across it";
  let arguments = (ins Par_Buffer:$sums, Par_Buffer:$memory, I64Attr:$depth, DenseI64ArrayAttr:$starts,
                       DenseI64ArrayAttr:$pitches, DenseBoolArrayAttr:$along_depth);
  let assemblyFormat = "`of` $memory `to` $sums attr-dict";
}

def Plan_StoreSumsOp : Plan_Op<"store_sums"> {
  let summary = "stores `rows` rows of sums from `first` at the start of shared memory; both are multiples of 16";
  let arguments = (ins Par_Buffer:$sums, Par_Buffer:$memory, I64:$first, I64Attr:$rows, I64Attr:$pitch);
  let assemblyFormat = "$sums `from` $first `in` $memory attr-dict";
}

#endif

// NVIDIA's matrix units, and the asynchronous copies that feed them.
//
// Only a kernel with an `arch` holds these operations, and only PTX implements it. Offsets count bytes. A *tile* is
// rows of 128 bytes in shared memory, in which the 16-byte chunk `c` of row `r` stands at `c ^ r % 8`.

#ifndef HETC_NV
#define HETC_NV

include "Par.td"

def Nv_Dialect : Dialect {
  let name = "nv";
  let cppNamespace = "::hetc::nv";
}

class Nv_Op<string mnemonic, list<Trait> traits = []> : Op<Nv_Dialect, mnemonic, traits>;

def Nv_Format : OneOf<["f16", "bf16", "tf32", "f64", "s8", "u8"]>;
def Nv_KeepsSums : PredOpTrait<"it gives a result for each sum", CPred<"getSums().getTypes() == getResultTypes()">>;

def Nv_ArchOp : Nv_Op<"arch", [Pure]> {
  let summary = "in a stub: the number of the newest architecture whose kernels the device runs";
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

def Nv_EitherOp : Nv_Op<"either"> {
  let summary = "in a stub: one of two buffers, for kernels to read";
  let arguments = (ins I1:$condition, Par_Buffer:$first, Par_Buffer:$second);
  let results = (outs Par_Buffer:$result);
  let assemblyFormat = "$condition `,` $first `,` $second attr-dict";
}

def Nv_CopyOp : Nv_Op<"copy"> {
  let summary = "starts to fill an aligned chunk of shared memory with `bytes` of the source, and then zeros";
  let arguments = (ins Par_Buffer:$source, I64:$from, Par_Buffer:$target, I64:$to, I64:$bytes);
  let assemblyFormat = "$source `[` $from `]` `to` $target `[` $to `]` `,` $bytes attr-dict";
}

def Nv_TileMapOp : Nv_Op<"tile_map"> {
  let summary = "describes a batch of matrices to the copy engine; its operands are parameters or constants";
  let description = [{ The sizes count elements, from the contiguous axis out. A tile of it has `rows` rows. }];
  let arguments = (ins Par_Buffer:$buffer, I64:$offset, I64:$width, I64:$height, I64:$batches, I64:$row_bytes,
                       I64:$batch_bytes, I64Attr:$element_bytes, I64Attr:$rows);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    $buffer `[` $offset `]` `sizes` $width `,` $height `,` $batches `strides` $row_bytes `,` $batch_bytes attr-dict
  }];
}

def Nv_CopyTileOp : Nv_Op<"copy_tile"> {
  let summary = "starts to copy a tile, with zeros beyond the edges, and a signal counts its bytes";
  let arguments = (ins I64:$map, I64:$column, I64:$row, I64:$batch, Par_Buffer:$target, I64:$to, Par_Buffer:$signals,
                       I64:$signal);
  let assemblyFormat = [{
    $map `[` $column `,` $row `,` $batch `]` `to` $target `[` $to `]` `then` $signals `[` $signal `]` attr-dict
  }];
}

def Nv_SignalOp : Nv_Op<"signal"> {
  let summary = "acts on a word of shared memory that counts arrivals and copied bytes, a phase at a time";
  let description = [{
    The value is the arrivals in each phase for `init`, the bytes to come for `expect`, which also arrives, and
    the parity of a phase for `wait`.
  }];
  let arguments = (ins OneOf<["init", "expect", "arrive", "wait"]>:$kind, Par_Buffer:$signals,
                       I64:$signal, I64:$value);
  let assemblyFormat = "$kind $signals `[` $signal `]` `,` $value attr-dict";
}

def Nv_SyncOp : Nv_Op<"sync"> {
  let summary = "orders or shares out work; other threads may read and write the buffers at this point";
  let arguments = (ins OneOf<["warp", "publish_signals", "commit_copies", "await_copies", "begin_products",
                              "commit_products", "give_registers", "take_registers"]>:$kind,
                       I64Attr:$count, Variadic<Par_Buffer>:$buffers);
  let assemblyFormat = "$kind $count (`on` $buffers^)? attr-dict";
}

def Nv_LoadFragmentsOp : Nv_Op<"load_fragments"> {
  let summary = "a warp loads four matrices of 8 chunks; each lane names one chunk, and gets a word of each matrix";
  let arguments = (ins Par_Buffer:$source, I64:$from, UnitAttr:$transposed);
  let results = (outs I32:$first, I32:$second, I32:$third, I32:$fourth);
  let assemblyFormat = "$source `[` $from `]` attr-dict";
}

def Nv_MultiplyOp : Nv_Op<"multiply"> {
  let summary = "a warp adds a product to 16 by 8 sums; a lane gives 4 left words, 2 right words and 4 sums";
  let arguments = (ins Variadic<Par_Scalar>:$inputs, Nv_Format:$left, Nv_Format:$right);
  let results = (outs Variadic<Par_Scalar>:$outputs);
  let assemblyFormat = "$left `by` $right $inputs attr-dict `:` functional-type($inputs, $outputs)";
}

def Nv_MultiplyTilesOp : Nv_Op<"multiply_tiles", [Nv_KeepsSums]> {
  let summary = "four warps start to add a product, 32 bytes deep, to 64 rows of sums";
  let description = [{
    An operand is in tiles of 64 rows. Each row runs along the depth, unless the operand is `transposed`. Nothing but
    this operation may use the results before they pass through an `nv.await` that covers them.
  }];
  let arguments = (ins Par_Buffer:$tiles, I64:$left_at, I64:$right_at, Variadic<Par_Scalar>:$sums, Nv_Format:$left,
                       Nv_Format:$right, DenseBoolArrayAttr:$transposed);
  let results = (outs Variadic<Par_Scalar>:$outputs);
  let assemblyFormat = [{
    $left `by` $right $tiles `[` $left_at `,` $right_at `]` $sums attr-dict `:` functional-type($sums, $outputs)
  }];
}

def Nv_AwaitOp : Nv_Op<"await", [Nv_KeepsSums]> {
  let summary = "waits until at most `pending` commitments of products are unfinished";
  let arguments = (ins Variadic<Par_Scalar>:$sums, I64Attr:$pending);
  let results = (outs Variadic<Par_Scalar>:$outputs);
  let assemblyFormat = "$pending `(` $sums `)` attr-dict `:` functional-type($sums, $outputs)";
}

#endif

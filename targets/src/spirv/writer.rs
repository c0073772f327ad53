//! One SPIR-V module under construction: its types, constants, functions and capabilities.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use hetc_abi::shader::{Dimension, ENTRY_POINT, Factors, Setting, Shader};
use rspirv::binary::Assemble;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{self, Capability, Decoration, ExecutionMode, GlslStd450Op, Op, StorageClass, Word};
use rustc_hash::FxHashMap;

use super::value::{Id, Ty};

/// Its methods take `&self`, so that expressions can nest.
pub struct Writer {
    builder: RefCell<dr::Builder>,
    pub shader: RefCell<Shader>,
    pub depth: Cell<u32>,
    pub has_loops: Cell<bool>,
    pub zeros_taken: Cell<u64>,
    /// Those of the function that is being written.
    pub blocks: RefCell<Vec<dr::Block>>,
    declared: RefCell<FxHashMap<Declaration, Word>>,
    globals: RefCell<Vec<Word>>,
    capabilities: RefCell<BTreeSet<Capability>>,
    float_widths: RefCell<BTreeSet<u32>>,
    glsl: Word,
}

/// What a module declares only once.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Declaration {
    Constant(Ty, u64),
    Setting(Setting),
    Dimension(Dimension),
    Matrix(spirv::CooperativeMatrixUse),
    Function(String, Vec<Ty>),
    /// A structure of one member, through which device memory is reached.
    Block(Ty, Option<Decoration>),
    Tuple(Vec<Word>),
    Input(spirv::BuiltIn),
    Pushed,
}

impl Writer {
    pub fn new(matrices: Option<Factors>) -> Self {
        let (mut builder, mut model) = (dr::Builder::new(), spirv::MemoryModel::GLSL450);
        let mut capabilities = BTreeSet::from([Capability::Shader, Capability::PhysicalStorageBufferAddresses]);
        builder.set_version(1, 5);
        if matrices.is_some() {
            model = spirv::MemoryModel::Vulkan;
            capabilities.extend([Capability::VulkanMemoryModel, Capability::CooperativeMatrixKHR]);
            builder.extension("SPV_KHR_cooperative_matrix");
        }
        if matrices == Some(Factors::Bf16) {
            builder.extension("SPV_KHR_bfloat16");
        }
        builder.memory_model(spirv::AddressingModel::PhysicalStorageBuffer64, model);
        Self {
            glsl: builder.ext_inst_import("GLSL.std.450"),
            builder: builder.into(),
            shader: Shader { matrices, ..Shader::default() }.into(),
            capabilities: capabilities.into(),
            float_widths: RefCell::default(),
            depth: Cell::default(),
            has_loops: Cell::default(),
            zeros_taken: Cell::default(),
            blocks: RefCell::default(),
            declared: RefCell::default(),
            globals: RefCell::default(),
        }
    }

    pub fn finish(self, entry: Word, threads: u32) -> (Vec<u32>, Shader) {
        let mut builder = self.builder.into_inner();
        self.capabilities.into_inner().into_iter().for_each(|capability| builder.capability(capability));
        let name = ENTRY_POINT.to_string_lossy();
        builder.entry_point(spirv::ExecutionModel::GLCompute, entry, name, self.globals.into_inner());
        builder.execution_mode(entry, ExecutionMode::LocalSize, [threads, 1, 1]);
        for bits in self.float_widths.into_inner() {
            builder.execution_mode(entry, ExecutionMode::SignedZeroInfNanPreserve, [bits]);
        }
        (builder.module().assemble(), self.shader.into_inner())
    }

    /// With cooperative matrices, a module follows Vulkan's own memory model in place of GLSL's.
    pub fn factors(&self) -> Option<Factors> {
        self.shader.borrow().matrices
    }

    /// Declares something for which there is no method here.
    pub fn build(&self, declare: impl FnOnce(&mut dr::Builder) -> Word) -> Word {
        declare(&mut self.builder.borrow_mut())
    }

    pub fn need(&self, capability: Capability) {
        self.capabilities.borrow_mut().insert(capability);
    }

    pub fn fresh(&self) -> Word {
        self.builder.borrow_mut().id()
    }

    pub fn once(&self, declaration: Declaration, declare: impl FnOnce() -> Word) -> Word {
        let known = self.declared.borrow().get(&declaration).copied();
        known.unwrap_or_else(|| {
            let word = declare();
            self.declared.borrow_mut().insert(declaration, word);
            word
        })
    }

    pub fn ty(&self, ty: Ty) -> Word {
        match ty {
            Ty::Int(8) => self.need(Capability::Int8),
            Ty::Int(16) => self.need(Capability::Int16),
            Ty::Int(64) => self.need(Capability::Int64),
            Ty::Float(16) => self.need(Capability::Float16),
            Ty::Float(64) => self.need(Capability::Float64),
            _ => {}
        }
        match ty {
            Ty::Void => self.builder.borrow_mut().type_void(),
            Ty::Bool => self.builder.borrow_mut().type_bool(),
            Ty::Int(bits) => self.builder.borrow_mut().type_int(bits, 0),
            Ty::Float(bits) => {
                self.need(Capability::SignedZeroInfNanPreserve);
                self.float_widths.borrow_mut().insert(bits);
                self.builder.borrow_mut().type_float(bits, None)
            }
            Ty::Pack(bits, lanes) => {
                let lane = self.ty(Ty::Int(bits));
                self.builder.borrow_mut().type_vector(lane, lanes)
            }
            Ty::Other(word) => word,
        }
    }

    pub fn pointer(&self, class: StorageClass, target: Ty) -> Ty {
        let target = self.ty(target);
        Ty::Other(self.builder.borrow_mut().type_pointer(None, class, target))
    }

    pub fn array(&self, element: Ty, length: Id) -> Ty {
        let element = self.ty(element);
        Ty::Other(self.builder.borrow_mut().type_array(element, length.word))
    }

    pub fn tuple(&self, members: Vec<Word>) -> Word {
        self.once(Declaration::Tuple(members.clone()), || {
            let word = self.fresh();
            self.builder.borrow_mut().type_struct_id(Some(word), members)
        })
    }

    /// A structure with an explicit layout, whose members are all `ty`.
    pub fn block(&self, ty: Ty, members: u32, decoration: Option<Decoration>) -> Word {
        let (member, block) = (self.ty(ty), self.fresh());
        let mut builder = self.builder.borrow_mut();
        builder.type_struct_id(Some(block), vec![member; members as usize]);
        builder.decorate(block, Decoration::Block, []);
        for position in 0..members {
            builder.member_decorate(block, position, Decoration::Offset, [(position * ty.bits() / 8).into()]);
            decoration.into_iter().for_each(|decoration| builder.member_decorate(block, position, decoration, []));
        }
        block
    }

    pub fn decorate(&self, word: Word, decoration: Decoration, parameter: Option<Operand>) {
        self.builder.borrow_mut().decorate(word, decoration, parameter);
    }

    pub fn name(&self, word: Word, name: &str) {
        self.builder.borrow_mut().name(word, name);
    }

    pub fn constant(&self, ty: Ty, bits: u64) -> Id<'_> {
        let bits = bits & u64::MAX >> (64 - ty.bits());
        let word = self.once(Declaration::Constant(ty, bits), || match ty {
            Ty::Bool => self.declare(if bits == 0 { Op::ConstantFalse } else { Op::ConstantTrue }, ty, None),
            _ if ty.bits() == 64 => self.declare(Op::Constant, ty, Some(bits.into())),
            _ => self.declare(Op::Constant, ty, Some((bits as u32).into())),
        });
        self.id(word, ty)
    }

    pub fn u32(&self, value: u32) -> Id<'_> {
        self.constant(Ty::U32, value.into())
    }

    pub fn setting(&self, setting: Setting) -> Id<'_> {
        let word = self.once(Declaration::Setting(setting), || {
            let word = self.declare(Op::SpecConstant, Ty::U64, Some(0u64.into()));
            self.decorate(word, Decoration::SpecId, Some((setting as u32).into()));
            self.name(word, &format!("{setting:?}"));
            word
        });
        self.id(word, Ty::U64)
    }

    pub fn dimension(&self, dimension: Dimension) -> Id<'_> {
        let word = self.once(Declaration::Dimension(dimension), || {
            let word = self.declare(Op::SpecConstant, Ty::U32, Some(16u32.into()));
            self.decorate(word, Decoration::SpecId, Some((dimension as u32).into()));
            self.name(word, &format!("{dimension:?}"));
            word
        });
        self.id(word, Ty::U32)
    }

    /// A specialisation constant that follows from two constants.
    pub fn derive(&self, op: Op, lhs: Id, rhs: Id) -> Id<'_> {
        let operands = [Operand::LiteralSpecConstantOpInteger(op), lhs.operand(), rhs.operand()];
        self.id(self.declare(Op::SpecConstantOp, lhs.ty, operands), lhs.ty)
    }

    pub fn variable(&self, class: StorageClass, ty: Ty) -> Word {
        let pointer = self.pointer(class, ty);
        if class != StorageClass::Function {
            let word = self.declare(Op::Variable, pointer, Some(class.into()));
            self.globals.borrow_mut().push(word);
            return word;
        }
        let word = self.fresh();
        let variable = Instruction::new(Op::Variable, Some(self.ty(pointer)), Some(word), vec![class.into()]);
        self.blocks.borrow_mut()[0].instructions.insert(0, variable);
        word
    }

    pub fn id(&self, word: Word, ty: Ty) -> Id<'_> {
        Id { writer: self, word, ty }
    }

    /// Appends an instruction that has a result.
    pub fn compute(&self, op: Op, ty: Ty, operands: &[Id]) -> Id<'_> {
        self.compute_with(op, ty, operands.iter().map(Id::operand).collect())
    }

    pub fn compute_with(&self, op: Op, ty: Ty, operands: Vec<Operand>) -> Id<'_> {
        let word = self.fresh();
        self.append(Instruction::new(op, Some(self.ty(ty)), Some(word), operands));
        // Without this, Vulkan also lets a driver reassociate. Whatever may be contracted is written as `Fma`.
        if ty.is_float() && matches!(op, Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FNegate) {
            self.decorate(word, Decoration::NoContraction, None);
        }
        self.id(word, ty)
    }

    /// A function of GLSL's library, whose result has the type of its operands.
    pub fn glsl(&self, function: GlslStd450Op, operands: &[Id]) -> Id<'_> {
        let head = [Operand::IdRef(self.glsl), Operand::LiteralExtInstInteger(function as u32)];
        let all = head.into_iter().chain(operands.iter().map(Id::operand)).collect();
        let result = self.compute_with(Op::ExtInst, operands[0].ty, all);
        if function == GlslStd450Op::Fma {
            self.decorate(result.word, Decoration::NoContraction, None);
        }
        result
    }

    pub fn effect(&self, op: Op, operands: Vec<Operand>) {
        self.append(Instruction::new(op, None, None, operands));
    }

    /// Calls a function, which `body` writes if this is the first call with these types.
    pub fn call<'w>(
        &'w self,
        name: &str,
        result: Ty,
        arguments: &[Id<'w>],
        body: impl FnOnce(&[Id<'w>]) -> Option<Id<'w>>,
    ) -> Id<'w> {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty).collect();
        let function =
            self.once(Declaration::Function(name.into(), types.clone()), || self.function(name, result, &types, body));
        self.compute(Op::FunctionCall, result, &[&[self.id(function, Ty::Void)], arguments].concat())
    }

    pub fn function<'w>(
        &'w self,
        name: &str,
        result: Ty,
        parameters: &[Ty],
        body: impl FnOnce(&[Id<'w>]) -> Option<Id<'w>>,
    ) -> Word {
        let (word, result) = (self.fresh(), self.ty(result));
        let types: Vec<_> = parameters.iter().map(|ty| self.ty(*ty)).collect();
        let signature = self.builder.borrow_mut().type_function(result, types);
        let parameters: Vec<_> = parameters.iter().map(|ty| self.id(self.fresh(), *ty)).collect();
        let caller = self.blocks.take();
        self.start_block(self.fresh());
        match body(&parameters) {
            Some(value) => self.effect(Op::ReturnValue, vec![value.operand()]),
            None => self.effect(Op::Return, Vec::new()),
        }
        let heading = vec![spirv::FunctionControl::INLINE.into(), Operand::IdRef(signature)];
        let declare =
            |id: &Id| Instruction::new(Op::FunctionParameter, Some(self.ty(id.ty)), Some(id.word), Vec::new());
        let function = dr::Function {
            def: Some(Instruction::new(Op::Function, Some(result), Some(word), heading)),
            end: Some(Instruction::new(Op::FunctionEnd, None, None, Vec::new())),
            parameters: parameters.iter().map(declare).collect(),
            blocks: self.blocks.replace(caller),
        };
        self.builder.borrow_mut().module_mut().functions.push(function);
        self.name(word, name);
        word
    }

    pub fn start_block(&self, label: Word) {
        let label = Some(Instruction::new(Op::Label, None, Some(label), Vec::new()));
        self.blocks.borrow_mut().push(dr::Block { label, instructions: Vec::new() });
    }

    fn append(&self, instruction: Instruction) {
        self.blocks.borrow_mut().last_mut().expect("a function is open").instructions.push(instruction);
    }

    fn declare(&self, op: Op, ty: Ty, operands: impl IntoIterator<Item = Operand>) -> Word {
        let word = self.fresh();
        let instruction = Instruction::new(op, Some(self.ty(ty)), Some(word), operands.into_iter().collect());
        self.builder.borrow_mut().module_mut().types_global_values.push(instruction);
        word
    }
}

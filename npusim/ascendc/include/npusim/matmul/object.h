// The Matmul object. It only keeps its settings, and sends them with each call that does work.
// decoding/matmul gives them their meaning.
#pragma once

#include "kernel_operator.h"
#include "npusim/matmul/options.h"

namespace npusim::matmul {

// A tensor, and what the object's types say of it. `version` changes when it is set anew.
struct Factor {
  Operand tensor{NOWHERE, 0, 0};
  int64_t bytes = 0;
  int64_t format = 0, layout = 0, shared = 0, transposed = 0, version = 0, callback = 0;
};

// What one call adds to the settings. For batches, `counts` are the rounds and those of A and B.
struct Arguments {
  bool waits = true;
  int64_t atomic = 0;
  bool sequential = false;
  bool accumulates = false;
  int64_t counts[3] = {};
  int64_t strides[2] = {};
};

// Makes a call, and meanwhile runs the kernel's functions that load blocks into L1.
inline int64_t with_callbacks(Site site) {
  constexpr int64_t CALL_BACK = -1;
  int64_t answer = hand_over();
  while (answer == CALL_BACK) {
    int64_t given[10];
    for (int at = 0; at < 10; ++at) given[at] = inquire("Matmul::argument", site, {at});
    const auto [function, slot, bytes, source, row, column, rows, columns, info, data] = given;
    const int64_t place = place_of(site, Memory::L1, slot, bytes);
    const AscendC::LocalTensor<int8_t> block({place, slot, bytes, AscendC::TPosition::A1});
    const auto whole = [](int64_t number) { return static_cast<int>(number); };
    reinterpret_cast<AscendC::CopyInCallBack>(function)(block, pointer(Memory::GM, source),
                                                        whole(row), whole(column), whole(rows),
                                                        whole(columns), info, data);
    answer = hand_back(site);
  }
  return answer;
}

// The part that needs no types.
class Object {
 public:
  void SetOrgShape(int m, int n, int k, Site site = {}) { SetOrgShape(m, n, k, k, 0, site); }
  void SetOrgShape(int m, int n, int ka, int kb, int kc = 0, Site site = {}) {
    expect_enabled(config_->enableSetOrgShape, "enableSetOrgShape", site);
    tiling_.M = m, tiling_.N = n, tiling_.Ka = ka, tiling_.Kb = kb, c_columns_ = kc;
    restart(site);
  }
  void SetSingleShape(int m, int n, int k, Site site = {}) {
    if (m != -1) tiling_.singleCoreM = m;
    if (n != -1) tiling_.singleCoreN = n;
    if (k != -1) tiling_.singleCoreK = k;
    restart(site);
  }
  void SetTail(int m = -1, int n = -1, int k = -1, Site site = {}) {
    expect_enabled(config_->enableSetTail, "enableSetTail", site);
    SetSingleShape(m, n, k, site);
  }

  void DisableBias() { bias_.tensor.place = NOWHERE; }
  void ClearBias() { DisableBias(); }
  void SetQuantScalar(uint64_t word, Site site = {}) {
    expect_enabled(config_->enableQuantVector, "enableQuantVector", site);
    scale_ = static_cast<int64_t>(word), has_scale_ = true, scales_ = {};
  }
  void SetQuantVector(const AscendC::GlobalTensor<uint64_t>& words, Site site = {}) {
    expect_enabled(config_->enableQuantVector, "enableQuantVector", site);
    set(scales_, words, site);
  }
  void SetQuantVector(const AscendC::LocalTensor<uint64_t>& words, Site site = {}) {
    expect_enabled(config_->enableQuantVector, "enableQuantVector", site);
    set(scales_, words, site);
  }
  void SetSparseIndex(const AscendC::GlobalTensor<uint8_t>& indices, Site site = {}) {
    set(indices_, indices, site);
  }
  void SetHF32(bool enabled = false, int32_t tiesAway = 0) { hf32_ = enabled ? 1 + !!tiesAway : 0; }
  void SetBatchNum(int32_t ofA, int32_t ofB) { batches_[0] = ofA, batches_[1] = ofB; }
  void SetUserDefInfo(uint64_t info) { info_ = static_cast<int64_t>(info); }
  void SetSelfDefineData(uint64_t data, Site site = {}) {
    expect_enabled(config_->enableSetDefineData, "enableSetDefineData", site);
    data_ = static_cast<int64_t>(data);
  }
  void SetSubBlockIdx(uint8_t index) { sub_block_ = index; }
  uint8_t GetSubBlockIdx() const { return sub_block_ < 0 ? core().sub_block : sub_block_; }
  // Only older chips work in it.
  void SetLocalWorkspace(const AscendC::LocalTensor<uint8_t>& /*scratch*/) const {}

  template <class T>
  void SetWorkspace(const AscendC::GlobalTensor<T>& tensor) {
    workspace_ = tensor.GetPhyAddr();
  }
  template <class T>
  void SetWorkspace(const T* start, int /*size*/) {
    workspace_ = const_cast<T*>(start);
  }

  void WaitIterateAll(Site site = {}) const { plain("Matmul::Wait", site); }
  void WaitIterateBatch(Site site = {}) const { plain("Matmul::Wait", site); }
  void WaitGetTensorC(Site site = {}) const { plain("Matmul::WaitGetTensorC", site); }
  void End(Site site = {}) {
    expect_enabled(config_->enableEnd, "enableEnd", site);
    a_.version = b_.version = bias_.version = scales_.version = ++versions();
    restart(site);
    plain("Matmul::End", site);
  }

 protected:
  // Counts the settings that this core has made, of all objects.
  static int64_t& versions() {
    struct Count {
      int64_t so_far;
    };
    return per_core<Count>().so_far;
  }

  void restart(Site site) {
    round_ = ++versions();
    plain("Matmul::Set", site);
  }

  // An object that is only for the cube does nothing on a vector core.
  bool is_idle() const { return is_cube_only_ && core().kind == Kind::VECTOR; }
  int64_t identity() const { return reinterpret_cast<intptr_t>(this); }

  void plain(const char* name, Site site) const {
    if (!is_idle()) tell(name, site, {identity()});
  }

  template <class T>
  static void point(Factor& factor, const AscendC::GlobalTensor<T>& tensor) {
    factor.tensor = tensor.operand();
  }
  template <class T>
  static void point(Factor& factor, const AscendC::LocalTensor<T>& tensor) {
    factor.tensor = tensor.operand(), factor.bytes = tensor.GetLength();
  }

  template <class Tensor>
  void set(Factor& factor, const Tensor& tensor, Site site) {
    point(factor, tensor);
    factor.version = ++versions();
    if (factor.tensor.place == IN_GM || is_idle()) return restart(site);
    const Factor* const roles[] = {&a_, &b_, &bias_, &scales_};
    int role = 0;
    while (roles[role] != &factor) ++role;
    Record({identity(), role, factor.bytes}).add(factor.tensor).send("Matmul::Share", site);
    restart(site);
  }

  // The fields are those of `Request` in requests.py.
  int64_t request(const char* name, const Arguments& call, Site site) const {
    if (is_idle()) return 0;
    const auto top = [](Memory memory) {
      return GetTPipePtr() == nullptr ? 0 : GetTPipePtr()->region(memory).top;
    };
    Record record({identity(),
                   round_,
                   options_,
                   policy_,
                   c_columns_,
                   has_scale_,
                   scale_,
                   hf32_,
                   info_,
                   data_,
                   workspace_ == nullptr ? NO_ADDRESS : address(Memory::GM, workspace_),
                   top(Memory::L1),
                   top(Memory::L0C),
                   call.waits,
                   call.atomic,
                   call.sequential,
                   call.accumulates,
                   call.counts[0],
                   call.counts[1],
                   call.counts[2],
                   call.strides[0],
                   call.strides[1]});
    for (const Factor* each : {&a_, &b_, &c_, &bias_, &scales_, &indices_}) {
      record.add({each->tensor.place, each->tensor.address, each->tensor.type, each->tensor.past_l2,
                  each->format, each->layout, each->shared, each->transposed, each->version,
                  each->callback});
    }
    int32_t words[sizeof tiling_ / sizeof(int32_t)];
    memcpy(words, &tiling_, sizeof words);
    for (const int32_t word : words) record.add({word});
    record.send(name, site);
    return with_callbacks(site);
  }

  template <class Tensor>
  int64_t request(const char* name, const Tensor& result, const Arguments& call, Site site) {
    point(c_, result);
    return request(name, call, site);
  }

  const MatmulConfig* config_ = nullptr;
  TCubeTiling tiling_;
  Factor a_, b_, c_, bias_, scales_, indices_;
  int64_t options_ = 0, policy_ = 0, c_columns_ = 0, scale_ = 0, hf32_ = 0, info_ = 0, data_ = 0;
  int64_t round_ = 0, sub_block_ = -1, batches_[2] = {1, 1};
  void* workspace_ = nullptr;
  bool has_scale_ = false, is_cube_only_ = false;
};

template <class Type>
Factor factor_of(AscendC::CopyInCallBack callback = nullptr) {
  Factor it;
  it.tensor.type = text(type_name<typename Type::T>());
  it.format = static_cast<int64_t>(Type::format), it.layout = static_cast<int64_t>(Type::layout);
  it.shared = Type::ibShare, it.callback = reinterpret_cast<intptr_t>(callback);
  return it;
}

template <bool cube_only, class A, class B, class C, class Bias, const auto& config, class CallBack,
          class Policy>
class Typed : public Object {
  template <class Type>
  using Global = AscendC::GlobalTensor<typename Type::T>;
  template <class Type>
  using Local = AscendC::LocalTensor<typename Type::T>;
  static constexpr MatmulConfig CONFIG = AscendC::ToMatmulConfig(config);
  static constexpr bool IS_CONSTANT = !std::is_same_v<std::decay_t<decltype(config)>, MatmulConfig>;

 public:
  using aType = A;
  using bType = B;
  using cType = C;
  using biasType = Bias;
  // Whether a cube core leaves the kernel at REGIST_MATMUL_OBJ, to work for its vector cores.
  static constexpr bool NPUSIM_IS_SERVED = !cube_only && !CONFIG.enableMixDualMaster;

  Typed() {
    config_ = &CONFIG;
    a_ = factor_of<A>(CallBack::CopyA1Ptr), b_ = factor_of<B>(CallBack::CopyB1Ptr);
    c_ = factor_of<C>(), bias_ = factor_of<Bias>();
    options_ = options_of(CONFIG, IS_CONSTANT,
                          C::pos != AscendC::TPosition::GM && memory_at(C::pos) == Memory::UB,
                          B::NPUSIM_IS_SPARSE);
    policy_ = Policy::NPUSIM_NUMBER, is_cube_only_ = cube_only && !CONFIG.enableMixDualMaster;
    impose(tiling_, config);
  }

  void Init(const TCubeTiling* tiling, AscendC::TPipe* /*pipe*/ = nullptr, Site site = {}) {
    if (is_idle()) return;
    review(CONFIG, CallBack::DataCopyOutPtr != nullptr, site);
    tiling_ = tiling == nullptr ? TCubeTiling{} : *tiling;
    impose(tiling_, config);
    c_columns_ = 0;
    restart(site);
  }

  void SetTensorA(const Global<A>& tensor, bool transposed = false, Site site = {}) {
    set_factor<A>(a_, tensor, transposed, site);
  }
  void SetTensorA(const Local<A>& tensor, bool transposed = false, Site site = {}) {
    set_factor<A>(a_, tensor, transposed, site);
  }
  void SetTensorB(const Global<B>& tensor, bool transposed = false, Site site = {}) {
    set_factor<B>(b_, tensor, transposed, site);
  }
  void SetTensorB(const Local<B>& tensor, bool transposed = false, Site site = {}) {
    set_factor<B>(b_, tensor, transposed, site);
  }
  void SetTensorA(typename A::T /*scalar*/, Site site = {}) {
    lack("Matmul's SetTensorA of a scalar", site);
  }
  void SetTensorB(typename B::T /*scalar*/, Site site = {}) {
    lack("Matmul's SetTensorB of a scalar", site);
  }
  void SetBias(const Global<Bias>& tensor, Site site = {}) { set_bias(tensor, site); }
  void SetBias(const Local<Bias>& tensor, Site site = {}) { set_bias(tensor, site); }

  template <bool sync = true>
  bool Iterate(bool accumulates = false, Site site = {}) {
    expect_mode(CONFIG, ITERATE_MODE_NORMAL, site);
    c_.tensor.place = NOWHERE;
    return request("Matmul::Iterate", {sync, 0, false, accumulates}, site) != 0;
  }
  template <bool sync = true, class T>
  bool Iterate(bool accumulates, const AscendC::LocalTensor<T>& sums, Site site = {}) {
    expect_mode(CONFIG, ITERATE_MODE_NORMAL, site);
    return request("Matmul::Iterate", sums, {sync, 0, false, accumulates}, site) != 0;
  }

  template <bool sync = true>
  void GetTensorC(const Global<C>& result, uint8_t atomic = 0, bool sequential = false,
                  Site site = {}) {
    expect_enabled(config_->enableGetTensorC, "enableGetTensorC", site);
    request("Matmul::GetTensorC", result, {sync, atomic, sequential}, site);
  }
  template <bool sync = true, bool pads = false>
  void GetTensorC(const Local<C>& result, uint8_t atomic = 0, bool sequential = false,
                  Site site = {}) {
    if (pads) lack("Matmul's GetTensorC with doPad", site);
    expect_enabled(config_->enableGetTensorC, "enableGetTensorC", site);
    request("Matmul::GetTensorC", result, {sync, atomic, sequential}, site);
  }
  template <bool sync = true>
  void GetTensorC(const Global<C>& /*result*/, const Local<C>& /*copy*/, uint8_t /*atomic*/ = 0,
                  bool /*sequential*/ = false, Site site = {}) {
    lack("Matmul's GetTensorC to both GM and UB", site);
  }
  template <bool sync = true>
  Global<C> GetTensorC(uint8_t /*atomic*/ = 0, bool /*sequential*/ = false, Site site = {}) {
    c_.tensor.place = NOWHERE;
    expect_enabled(config_->enableGetTensorC, "enableGetTensorC", site);
    return in_workspace(request("Matmul::GetTensorC", {sync}, site));
  }
  void AsyncGetTensorC(const Local<C>& result, Site site = {}) {
    GetTensorC<false>(result, 0, true, site);
  }

  template <bool sync = true>
  void IterateAll(const Global<C>& result, uint8_t atomic = 0, bool sequential = false,
                  bool /*awaited*/ = false, bool fake = false, Site site = {}) {
    expect_mode(CONFIG, ITERATE_MODE_ALL, site);
    if (!fake) request("Matmul::IterateAll", result, {sync, atomic, sequential}, site);
  }
  template <bool sync = true>
  void IterateAll(const Local<C>& result, uint8_t atomic = 0, Site site = {}) {
    expect_mode(CONFIG, ITERATE_MODE_ALL, site);
    request("Matmul::IterateAll", result, {true, atomic}, site);
  }

  // A vector core gives the two counts with the call, and a cube core through SetBatchNum.
  template <bool sync = true, bool awaited = false, class Tensor, class First>
  void IterateBatch(const Tensor& result, First first, uint32_t second, bool sequential,
                    uint32_t strideA = 0, uint32_t strideB = 0, uint32_t /*strideC*/ = 0,
                    bool accumulates = false, uint8_t atomic = 0, Site site = {}) {
    expect_mode(CONFIG, ITERATE_MODE_BATCH, site);
    const int64_t given = first;
    const Arguments on_cube{
        true, second, sequential, given != 0, {1, batches_[0], batches_[1]}, {strideA, strideB}};
    const Arguments on_vector{
        sync, atomic, sequential, accumulates, {1, given, second}, {strideA, strideB}};
    request("Matmul::IterateBatch", result, cube_only ? on_cube : on_vector, site);
  }
  template <bool sync = true, bool awaited = false>
  void IterateNBatch(uint32_t rounds, uint32_t ofA, uint32_t ofB, bool sequential,
                     uint32_t strideA = 0, uint32_t strideB = 0, uint32_t /*strideC*/ = 0,
                     Site site = {}) {
    if (workspace_ == nullptr)
      fail(site, "operand", "IterateNBatch has nowhere to store", "call SetWorkspace first");
    expect_mode(CONFIG, ITERATE_MODE_N_BATCH, site);
    rounds_taken_ = 0;
    request("Matmul::IterateBatch", in_workspace(0),
            {sync, 0, sequential, false, {rounds, ofA, ofB}, {strideA, strideB}}, site);
  }
  template <bool sync = true>
  Global<C> GetBatchTensorC(uint32_t ofA, uint32_t ofB, bool /*sequential*/ = false,
                            Site site = {}) {
    plain("Matmul::GetBatchTensorC", site);
    return in_workspace(rounds_taken_++ * batch_elements(ofA, ofB));
  }
  template <bool sync = true>
  void GetBatchTensorC(const Local<C>& result, uint32_t ofA, uint32_t ofB, bool sequential = false,
                       Site site = {}) {
    const AscendC::DataCopyExtParams whole{1, bytes_of<typename C::T>(batch_elements(ofA, ofB)), 0,
                                           0, 0};
    AscendC::DataCopyPad(result, GetBatchTensorC<sync>(ofA, ofB, sequential, site), whole, {},
                         site);
  }
  template <bool sync = true, class... Arguments>
  auto GetBatchC(const Arguments&... arguments) {
    return GetBatchTensorC<sync>(arguments...);
  }

 private:
  template <class Type, class Tensor>
  void set_factor(Factor& factor, const Tensor& tensor, bool transposed, Site site) {
    // The manual forbids it for all dtypes, but the vendor's measured kernels do it with 16 bits.
    if (transposed && !Type::isTrans && sizeof(typename Type::T) != 2 && !is_idle()) {
      warn(site, "operand",
           "this matrix is transposed, but its MatmulType says not, which can spoil the product on "
           "a chip",
           "set ISTRANS in the type");
    }
    factor.transposed = transposed;
    set(factor, tensor, site);
  }

  template <class Tensor>
  void set_bias(const Tensor& tensor, Site site) {
    if (!CONFIG.enableSetBias) return;
    if (tiling_.isBias == 0 && !is_idle()) {
      warn(site, "operand", "a chip takes a bias only if the tiling has isBias, and this has not",
           "call EnableBias(true) on the host");
    }
    set(bias_, tensor, site);
  }

  Global<C> in_workspace(int64_t offset) const {
    Global<C> tensor;
    tensor.SetGlobalBuffer(static_cast<typename C::T*>(workspace_));
    return tensor[offset];
  }

  int64_t batch_elements(int64_t ofA, int64_t ofB) const {
    return planning::most(ofA, ofB) * tiling_.singleCoreM * tiling_.singleCoreN;
  }

  int64_t rounds_taken_ = 0;
};

// What REGIST_MATMUL_OBJ does with its objects and their tilings.
struct Registration {
  Site site;

  // Whether this core has served others, and so has no part in the rest of the kernel.
  template <class First, class... Rest>
  bool operator()(First& first, Rest&&... rest) const {
    start(first, rest...);
    if (!First::NPUSIM_IS_SERVED || core().kind != Kind::CUBE) return false;
    Record({}).send("Matmul::Serve", site);
    return with_callbacks(site) != 0;
  }

  void start() const {}
  template <class First>
  void start(First& object) const {
    object.Init(nullptr, nullptr, site);
  }
  template <class First, class... Rest>
  void start(First& object, const TCubeTiling* tiling, Rest&... rest) const {
    object.Init(tiling, nullptr, site);
    start(rest...);
  }
};

}  // namespace npusim::matmul

#define REGIST_MATMUL_OBJ(pipe, workspace, ...) \
  if (::npusim::matmul::Registration{::npusim::Site{}}(__VA_ARGS__)) return
#define REGIST_MATMUL_OBJ_STATIC REGIST_MATMUL_OBJ

namespace AscendC {

#define NPUSIM_MATMUL(name, cube_only)                                                  \
  template <class A, class B, class C, class Bias = C, const auto& config = CFG_NORM,   \
            class CallBack = MatmulCallBackFunc<>,                                      \
            template <const auto&, class...> class Policy = Impl::Detail::MatmulPolicy> \
  using name = npusim::matmul::Typed<cube_only, A, B, C, Bias, config, CallBack, Policy<config>>
NPUSIM_MATMUL(MatmulImpl, true);
#ifdef ASCENDC_CUBE_ONLY
NPUSIM_MATMUL(Matmul, true);
#else
NPUSIM_MATMUL(Matmul, false);
#endif
#undef NPUSIM_MATMUL

}  // namespace AscendC

namespace matmul {
using namespace AscendC;
}  // namespace matmul

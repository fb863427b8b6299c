// One call: its descriptors, its two launches and their checks.
namespace repro {

class Call {
public:
    Call(Expect expect, std::vector<int> statuses, Names ignored)
        : expect_(expect), statuses_(statuses), ignored_(ignored) {}

    ~Call() {
        alarm(0);
        destroyDescriptors();
        workspace_.release();
        releaseTensors();
    }

    void add(const char* name, Role role, const char* file, size_t bytes, aclDataType dtype, int bits, aclFormat format,
             Dims shape, Dims strides, int64_t offset, Dims storage) {
        tensors_.emplace_back();
        Tensor& t = tensors_.back();
        t.name = name, t.role = role, t.file = file, t.bytes = bytes, t.dtype = dtype, t.bits = bits;
        t.format = format, t.shape = shape, t.strides = strides, t.offset = offset, t.storage = storage;
    }

    void expect(int index, Dims shape, Names files, const char* reading, int parts, const char* table) {
        Tensor& t = tensors_[index];
        t.expectedShape = shape, t.expected = files, t.reading = reading, t.parts = parts;
        if (*table) t.table = load(table, 256 * sizeof(double));
    }

    void allow(int index, double rtol, double largest) {
        Tensor& t = tensors_[index];
        t.toleranced = true, t.rtol = rtol, t.largest = largest;
    }

    void leaveOpen(int index, const char* file) {
        tensors_[index].open = load(file, product(tensors_[index].expectedShape));
    }

    void judgedByProperty(int index) { tensors_[index].byProperty = true; }

    void refute(int index, const char* file) { tensors_[index].refuted = file; }

    void takeFractals(int index) { tensors_[index].inFractals = true; }

    void takeWholeStorage(int index) { tensors_[index].wholeStorage = true; }

    // Then the gaps of every written tensor are watched, whether or not its values are.
    void lacksGolden(bool mustWrite) { lacksGolden_ = true, mustWrite_ = mustWrite; }

    void share(const char* name, Names files, size_t bytes, std::vector<std::pair<int, size_t>> members) {
        shared_.push_back({name, files, bytes, members, Memory()});
        for (auto& member : members) tensors_[member.first].shared = true;
    }

    void upload(int launch) {
        launch_ = launch;
        destroyDescriptors();
        workspace_.release();
        releaseTensors();
        unsigned seed = 1000 * launch;
        for (Shared& s : shared_) {
            s.memory.upload(load(s.files[launch], s.bytes), launch, false, ++seed);
            for (auto& member : s.members) {
                Tensor& t = tensors_[member.first];
                t.memory.borrow(s.memory, member.second, t.bytes);
            }
        }
        for (Tensor& t : tensors_) {
            if (t.shared) continue;
            bool poisoned = t.role == Role::Output || (t.role == Role::Overwritten && launch);
            Bytes contents = poisoned ? Bytes(t.bytes, POISON[launch]) : load(t.file, t.bytes);
            t.memory.upload(contents, launch, launch && t.role == Role::Input, ++seed);
        }
        std::fflush(stdout);
        alarm(secondsForCall);
    }

    aclTensor* tensor(int index) { return own(create(index), aclDestroyTensor); }
    aclScalar* scalar(const Scalar& scalar) { return own(create(scalar), aclDestroyScalar); }
    aclIntArray* ints(const Dims& v) { return own(aclCreateIntArray(v.data(), v.size()), aclDestroyIntArray); }

    aclFloatArray* floats(const std::vector<float>& v) {
        return own(aclCreateFloatArray(v.data(), v.size()), aclDestroyFloatArray);
    }

    aclBoolArray* bools(std::initializer_list<bool> v) {
        return own(aclCreateBoolArray(v.begin(), v.size()), aclDestroyBoolArray);
    }

    // A list owns its members.
    aclTensorList* tensors(std::initializer_list<int> indices) {
        std::vector<aclTensor*> members;
        for (int index : indices) members.push_back(index < 0 ? nullptr : create(index));
        return own(aclCreateTensorList(members.data(), members.size()), aclDestroyTensorList);
    }

    aclScalarList* scalars(std::initializer_list<Scalar> scalars) {
        std::vector<aclScalar*> members;
        for (const Scalar& scalar : scalars) members.push_back(create(scalar));
        return own(aclCreateScalarList(members.data(), members.size()), aclDestroyScalarList);
    }

    // Judges the status of phase 1. An invalid call is never launched, since its arguments may be out of bounds.
    bool mayLaunch(aclnnStatus status, aclOpExecutor* executor, aclrtStream stream) {
        if (status == 0 && expect_ != Expect::Refusal && expect_ != Expect::Answer) return true;
        if (status == 0) {
            if (expect_ == Expect::Refusal) fail("status", "an invalid call was accepted");
            if (executor) aclDestroyAclOpExecutor(executor);
            return false;
        }
        std::string answer = describe("phase 1", status);
        bool listed = std::count(statuses_.begin(), statuses_.end(), status);
        bool clean = status / 1000 == 161 || status / 1000 == 561;
        if (expect_ == Expect::Values || launch_) fail("status", "a valid call was refused: " + answer);
        else if (!listed && expect_ == Expect::Refusal && !statuses_.empty())
            fail("status", "the status should be " + std::to_string(statuses_[0]) + ", but " + answer);
        else if (!listed && !clean) fail("status", "this is no clean refusal: " + answer);
        synchronised(aclrtSynchronizeStream(stream));
        for (Shared& s : shared_) checkMemory(s.name, s.memory, true, true);
        for (Tensor& t : tensors_)
            if (!t.shared) checkMemory(t.name, t.memory, true, true);
        return false;
    }

    void* workspace(uint64_t size) {
        if (!size) return nullptr;
        alarm(0);
        workspace_.upload(Bytes(size, POISON[launch_]), launch_, false, 77 + launch_);
        alarm(secondsForCall);
        return workspace_.device + workspace_.front;
    }

    void launched(aclnnStatus status) {
        if (status) stop(1, "status: " + describe("phase 2", status));
    }

    void synchronised(aclError status) {
        alarm(0);
        if (status) stop(1, "crash: " + describe("aclrtSynchronizeStream", status));
    }

    // For an operator that gives its output a shape.
    void checkShapes() {
        for (Tensor& t : tensors_) {
            if (!t.isJudged()) continue;
            int64_t* dims = nullptr;
            uint64_t rank = 0;
            REQUIRE(aclGetViewShape(t.descriptor, &dims, &rank));
            if (Dims(dims, dims + rank) != t.expectedShape) fail("values", t.name + " has the wrong shape");
            delete[] dims;
        }
    }

    void check() {
        if (workspace_.device) checkMemory("the workspace", workspace_, false, false);
        for (Shared& s : shared_) checkShared(s);
        size_t written = 0;
        for (Tensor& t : tensors_) {
            if (t.shared) t.memory.download();
            else checkMemory(t.name, t.memory, t.role == Role::Input, false);
            if (t.role == Role::Input) continue;
            written += t.memory.changed(t.memory.front, t.memory.front + t.bytes);
            if (!t.shared && (lacksGolden_ || t.isJudged())) checkGaps(t);
            if (!t.isJudged()) continue;
            Bytes actual = t.elements(t.memory.after);
            if (!t.byProperty) checkValues(t, actual);
            else if (launch_) checkWritten(t, actual);
            if (launch_) checkRepeats(t, actual);
            else t.firstLaunch = actual, t.firstBefore = t.elements(t.memory.before);
        }
        checkRefuted();
        if (mustWrite_ && !written) fail("never_written", "the call wrote nothing");
    }

private:
    Expect expect_;
    std::vector<int> statuses_;
    Names ignored_;
    int launch_ = 0;
    bool lacksGolden_ = false, mustWrite_ = false;
    std::vector<Tensor> tensors_;
    std::vector<Shared> shared_;
    Memory workspace_;
    std::vector<std::function<void()>> destructors_;

    void releaseTensors() {
        for (Tensor& t : tensors_) t.memory.release();
        for (Shared& s : shared_) s.memory.release();
    }

    aclTensor* create(int index) {
        Tensor& t = tensors_[index];
        return t.descriptor = aclCreateTensor(t.shape.data(), t.shape.size(), t.dtype, t.strides.data(), t.offset,
                                              t.format, t.storage.data(), t.storage.size(),
                                              t.memory.device + t.memory.front);
    }

    static aclScalar* create(const Scalar& scalar) {
        alignas(16) uint8_t bytes[16] = {};
        std::copy(scalar.bytes.begin(), scalar.bytes.end(), bytes);
        return scalar.bytes.empty() ? nullptr : aclCreateScalar(bytes, scalar.dtype);
    }

    template <typename T, typename Destroy>
    T* own(T* handle, Destroy destroy) {
        if (handle) destructors_.push_back([=] { destroy(handle); });
        return handle;
    }

    void destroyDescriptors() {
        for (; !destructors_.empty(); destructors_.pop_back()) destructors_.back()();
    }

    void fail(const char* kind, const std::string& message) {
        if (expect_ == Expect::Anything || std::count(ignored_.begin(), ignored_.end(), kind)) return;
        failures++;
        std::printf("FAIL: %s: launch %d: %s\n", kind, launch_ + 1, message.c_str());
    }

    void fail(const char* kind, size_t count, const std::string& message) {
        if (count) fail(kind, std::to_string(count) + " " + message);
    }

    // A kernel may write as far as aclrtMalloc rounds a size up. A refused call may write nothing.
    void checkMemory(const std::string& name, Memory& memory, bool readOnly, bool refused) {
        memory.download();
        size_t end = memory.front + memory.size;
        size_t slack = refused ? 0 : (BLOCK - memory.size % BLOCK) % BLOCK + hasSpareBlock * BLOCK;
        fail("out_of_bounds", memory.changed(0, memory.front), "bytes before the start of " + name + " changed");
        fail("out_of_bounds", memory.changed(end + slack, memory.before.size()),
             "bytes behind the end of " + name + " changed");
        if (readOnly) fail("input_modified", memory.changed(memory.front, end), "bytes of " + name + " changed");
    }

    // Only the elements of the written tensors may change.
    void checkShared(Shared& s) {
        checkMemory(s.name, s.memory, false, false);
        enum Use : uint8_t { Gap, Read, Written };
        Bytes uses(s.bytes, Gap);
        for (auto& member : s.members) {
            const Tensor& t = tensors_[member.first];
            bool whole = t.wholeStorage || t.bits == 4;
            size_t count = whole ? 1 : product(t.shape), width = whole ? t.bytes : t.width();
            for (size_t index = 0; index < count; index++) {
                uint8_t* use = uses.data() + member.second + (whole ? 0 : t.position(index) * width);
                for (uint8_t* end = use + width; use < end; use++)
                    *use = std::max<uint8_t>(*use, t.role == Role::Input ? Read : Written);
            }
        }
        size_t changed[3] = {};
        for (size_t at = 0; at < s.bytes; at++)
            changed[uses[at]] += s.memory.changed(s.memory.front + at, s.memory.front + at + 1);
        fail("input_modified", changed[Read], "bytes of an input in " + s.name + " changed");
        fail("out_of_bounds", changed[Gap], "bytes in " + s.name + " but in no tensor's view changed");
    }

    void checkGaps(const Tensor& t) {
        if (t.bits == 4 || t.wholeStorage || t.inFractals) return;
        std::vector<bool> inView(t.bytes / t.width());
        for (size_t index = 0, count = product(t.shape); index < count; index++) inView[t.position(index)] = true;
        size_t changed = 0;
        for (size_t at = 0; at < inView.size(); at++) {
            size_t start = t.memory.front + at * t.width();
            changed += !inView[at] && t.memory.changed(start, start + t.width());
        }
        fail("out_of_bounds", changed, "elements in the storage of " + t.name + " but outside its view changed");
    }

    void checkValues(const Tensor& t, const Bytes& actual) {
        size_t size = t.width() / t.parts, count = actual.size() / size;
        std::vector<bool> right(count);
        for (size_t at = 0; at < count && !t.open.empty(); at++) right[at] = t.open[at / t.parts];
        for (const std::string& file : t.expected) {
            Bytes golden = t.toleranced ? load(file + ".golden.bin", 8 * count) : load(file + ".bin", actual.size());
            Bytes allowance = t.toleranced ? load(file + ".allowance.bin", 8 * count) : Bytes();
            for (size_t at = 0; at < count; at++) {
                const uint8_t* part = &actual[at * size];
                if (right[at]) continue;
                right[at] = t.toleranced
                                ? t.within(t.value(part), as<double>(&golden[8 * at]), as<double>(&allowance[8 * at]))
                                : t.same(part, &golden[at * size]);
            }
        }
        if (std::count(right.begin(), right.end(), false)) reportValues(t, actual, right);
    }

    // With no one golden, an element is known to be unwritten only once it has kept both poisons.
    void checkWritten(const Tensor& t, const Bytes& actual) {
        Bytes before = t.elements(t.memory.before);
        size_t size = t.width(), unwritten = 0;
        for (size_t at = 0; at < actual.size() && t.role != Role::Updated; at += size)
            unwritten += !std::memcmp(&actual[at], &before[at], size) &&
                         !std::memcmp(&t.firstLaunch[at], &t.firstBefore[at], size);
        fail("never_written", unwritten, "elements of " + t.name + " were never written");
    }

    // Where several answers are right, this program knows only the one that was found wrong.
    void checkRefuted() {
        size_t known = 0, repeated = 0;
        for (const Tensor& t : tensors_) {
            if (t.refuted.empty()) continue;
            Bytes actual = t.elements(t.memory.after);
            known++;
            repeated += actual == load(t.refuted, actual.size());
        }
        if (!known) return;
        if (repeated == known) fail("values", "the outputs are again those in refuted/, which are wrong");
        else std::puts("NOTE: the outputs are not those in refuted/. Only opconform can tell whether they are right.");
    }

    void reportValues(const Tensor& t, const Bytes& actual, const std::vector<bool>& right) {
        Bytes expected = load(t.expected[0] + ".bin", actual.size()), before = t.elements(t.memory.before);
        size_t counts[2] = {};
        std::string examples[2];
        for (size_t index = 0; index * t.parts < right.size(); index++) {
            size_t part = index * t.parts + (right[index * t.parts] ? t.parts - 1 : 0), at = part * t.width() / t.parts;
            if (right[part]) continue;
            bool untouched = !std::memcmp(&actual[index * t.width()], &before[index * t.width()], t.width());
            if (counts[untouched]++ >= 5) continue;
            char line[160];
            std::snprintf(line, sizeof line, "\n    element %zu is %.20Lg, expected %.20Lg", index, t.value(&actual[at]),
                          t.value(&expected[at]));
            examples[untouched] += line;
        }
        fail("never_written", counts[1], "elements of " + t.name + " were never written" + examples[1]);
        fail("values", counts[0], "elements of " + t.name + " are wrong" + examples[0]);
    }

    // What is never written differs too, as the poison does, and has been reported.
    void checkRepeats(const Tensor& t, const Bytes& actual) {
        Bytes before = t.elements(t.memory.before);
        size_t size = t.width() / t.parts, differing = 0;
        for (size_t at = 0; at < actual.size(); at += size)
            differing += !t.same(&actual[at], &t.firstLaunch[at]) && std::memcmp(&actual[at], &before[at], size);
        fail("not_deterministic", differing, "values of " + t.name + " differ from those of launch 1");
    }
};

inline void onAlarm(int) {
    static const char message[] = "FAIL: timeout: the call did not return\n";
    ssize_t written = write(1, message, sizeof message - 1);
    (void)written;
    _exit(1);
}

// The files lie in the folder that the first argument names, or else beside the program.
inline aclrtStream start(int argc, char** argv, unsigned seconds, bool spareBlock) {
    char own[4096] = {};
    std::string program = readlink("/proc/self/exe", own, sizeof own - 1) > 0 ? own : "./";
    folder = argc > 1 ? argv[1] : program.substr(0, program.rfind('/'));
    secondsForCall = seconds, hasSpareBlock = spareBlock;
    signal(SIGALRM, onAlarm);
    aclrtStream stream = nullptr;
    REQUIRE(aclInit(nullptr));
    REQUIRE(aclrtSetDevice(0));
    // Releases differ in which of the two they read.
    aclrtSetSysParamOpt(ACL_OPT_DETERMINISTIC, 1);
    aclrtCtxSetSysParamOpt(ACL_OPT_DETERMINISTIC, 1);
    REQUIRE(aclrtCreateStream(&stream));
    const char* soc = aclrtGetSocName();
    std::printf("on %s\n", soc ? soc : "an unknown SoC");
    return stream;
}

inline int finish(aclrtStream stream) {
    std::puts(failures ? "The bug is there." : "PASS: the bug does not show.");
    std::fflush(stdout);
    aclrtDestroyStream(stream);
    aclrtResetDevice(0);
    aclFinalize();
    return failures ? 1 : 0;
}

}  // namespace repro

// A stand-in for libnvidia-ml.so.1, so that tests run go-nvml's cgo code with no GPU.
//
// It has three GPUs: 0 and 1 are whole and linked, and 2 is in MIG mode. DRIVER is the release
// whose symbols it exports. It notes changes in DIR/journal, and reads XIDs from the FIFO DIR/xids.
// It aborts on a handle that has died, where the real library might do anything.

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MIB (1ULL << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define NO_INSTANCE 0xFFFFFFFFu
#define QUOTED(x) #x
#define TEXT(x) QUOTED(x)

enum { GPUS = 3, MIG_GPU = 2, STARTS = 8, TOTAL_MIB = 81920, RESERVED_MIB = 512, USED_MIB = 2048 };

static void note(const char *format, ...) {
	FILE *journal = fopen(DIR "/journal", "ae");
	if (!journal)
		abort();
	va_list args;
	va_start(args, format);
	vfprintf(journal, format, args);
	va_end(args);
	fputc('\n', journal);
	fclose(journal);
}

// Handles

// A handle stands for a GPU, or for what is at a start on the MIG GPU. It is never freed, so that a dead one can be told.
typedef struct {
	enum kind { GPU, MIG_DEVICE, GPU_INSTANCE, COMPUTE_INSTANCE } kind;
	unsigned index, session, serial;
} handle;

// A GPU instance has at most one compute instance, which fills it.
static struct {
	unsigned serial; // 0 if there is none
	const struct profile *profile;
	int filled;
} instances[STARTS];

static unsigned session, open_now, samples;
static void *gpus[GPUS];

static void *new_handle(enum kind kind, unsigned index) {
	handle *h = malloc(sizeof *h);
	*h = (handle){kind, index, session, kind == GPU ? 0 : instances[index].serial};
	return h;
}

static unsigned index_of(const void *opaque, enum kind kind) {
	const handle *h = opaque;
	if (!open_now || h->session != session || h->kind != kind || (kind != GPU && h->serial != instances[h->index].serial)) {
		fprintf(stderr, "stand-in: a handle is dead, or not of kind %d\n", kind);
		abort();
	}
	return h->index;
}

static unsigned gpu(nvmlDevice_t device) { return index_of(device.handle, GPU); }

static int mig_on[GPUS] = {[MIG_GPU] = DRIVER >= 450};

// IDs differ from starts, as minor numbers do from indices, so that a mix-up shows.
static unsigned id_at(unsigned start) { return 7 + start; }

// The session

nvmlReturn_t nvmlInit_v2(void) {
	session++, open_now = 1;
	for (unsigned i = 0; i < GPUS; i++)
		gpus[i] = new_handle(GPU, i);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
	note("shut down with %u samples", samples);
	open_now = 0;
	return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result) { return result == NVML_ERROR_INVALID_ARGUMENT ? "a bad argument" : "some other error"; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) {
	snprintf(version, size, TEXT(DRIVER) ".1");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) {
	*version = 12100;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
	*count = GPUS;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
	if (index >= GPUS)
		return NVML_ERROR_INVALID_ARGUMENT;
	device->handle = gpus[index];
	return NVML_SUCCESS;
}

// GPUs

// GETTER defines a call that gives one value, which may depend on the GPU's index i.
#define GETTER(name, type, value) \
	nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, type *out) { \
		unsigned i __attribute__((unused)) = gpu(device); \
		*out = value; \
		return NVML_SUCCESS; \
	}

static nvmlComputeMode_t compute_modes[GPUS];
static unsigned long long millijoules[GPUS];

GETTER(MinorNumber, unsigned, GPUS - 1 - i)
GETTER(PersistenceMode, nvmlEnableState_t, NVML_FEATURE_ENABLED)
GETTER(PerformanceState, nvmlPstates_t, i == 1 ? NVML_PSTATE_UNKNOWN : NVML_PSTATE_2)
GETTER(ComputeMode, nvmlComputeMode_t, compute_modes[i])
GETTER(TotalEnergyConsumption, unsigned long long, millijoules[i] += 7000)
GETTER(MemoryInfo, nvmlMemory_t, ((nvmlMemory_t){.total = TOTAL_MIB * MIB, .used = (RESERVED_MIB + USED_MIB) * MIB}))

#if DRIVER >= 510
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
	gpu(device);
	if (memory->version != nvmlMemory_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	memory->total = TOTAL_MIB * MIB, memory->reserved = RESERVED_MIB * MIB, memory->used = USED_MIB * MIB;
	return NVML_SUCCESS;
}
#endif

// CUDA gives a UUID as 16 bytes, so a test that has both needs the usual form.
#ifdef HEX_UUIDS
#define UUID_STEM "00000000-0000-0000-0000-%012u"
#else
#define UUID_STEM "standin-%u"
#endif

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
	if (((handle *)device.handle)->kind == MIG_DEVICE)
		snprintf(uuid, size, "MIG-" UUID_STEM, instances[index_of(device.handle, MIG_DEVICE)].serial);
	else
		snprintf(uuid, size, "GPU-" UUID_STEM, gpu(device));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) {
	gpu(device);
	snprintf(name, size, "Standin");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) {
	gpu(device);
	*major = 9, *minor = 0;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t device, unsigned words, unsigned long *set) {
	gpu(device);
	while (words--)
		set[words] = words == 0;
	return NVML_SUCCESS;
}

#if DRIVER >= 450
nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned words, unsigned long *set, nvmlAffinityScope_t scope) {
	while (words--)
		set[words] = words == 0 ? 1UL << gpu(device) : 0;
	return NVML_SUCCESS;
}
#endif

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t a, nvmlDevice_t b, nvmlGpuP2PCapsIndex_t kind, nvmlGpuP2PStatus_t *status) {
	*status = kind == NVML_P2P_CAPS_INDEX_NVLINK && gpu(a) + gpu(b) == 1 ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_NOT_SUPPORTED;
	return NVML_SUCCESS;
}

// The call is deprecated, so 999 stands for a release that has dropped it.
#if DRIVER < 999
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *celsius) {
	*celsius = 40 + gpu(device);
	return NVML_SUCCESS;
}
#endif

// On GPU 0 it never returns once the file DIR/hang exists.
nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter, unsigned long long *count) {
	while (gpu(device) == 0 && access(DIR "/hang", F_OK) == 0)
		pause();
	*count = type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED && counter == NVML_VOLATILE_ECC ? 3 : 99;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
	if (mig_on[gpu(device)])
		return NVML_ERROR_NOT_SUPPORTED;
	*rates = (nvmlUtilization_t){.gpu = 61, .memory = 17};
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceSetComputeMode(nvmlDevice_t device, nvmlComputeMode_t mode) {
	note("compute mode %d", compute_modes[gpu(device)] = mode);
	return NVML_SUCCESS;
}

// The one field that it knows is the recovery action: a reset, while the file DIR/needs-reset exists.
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *values) {
	for (nvmlFieldValue_t *v = values; v < values + count; v++) {
		v->nvmlReturn = DRIVER >= 570 && v->fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
		v->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
		v->value.uiVal = gpu(device) == 0 && access(DIR "/needs-reset", F_OK) == 0 ? NVML_GPU_RECOVERY_ACTION_GPU_RESET : NVML_GPU_RECOVERY_ACTION_NONE;
	}
	return NVML_SUCCESS;
}

// While the file DIR/fabric-down exists, GPU 0 is not in the fabric. GPU 2's NVLink is off, which is no fault.
#define FABRIC(name, type) \
	nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, type *info) { \
		int down = gpu(device) == 0 && access(DIR "/fabric-down", F_OK) == 0; \
		info->state = down ? NVML_GPU_FABRIC_STATE_IN_PROGRESS : NVML_GPU_FABRIC_STATE_COMPLETED; \
		info->status = gpu(device) == MIG_GPU ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS; \
		return NVML_SUCCESS; \
	}
#if DRIVER >= 525 && DRIVER < 999
FABRIC(GpuFabricInfo, nvmlGpuFabricInfo_t)
#endif
#if DRIVER >= 550
FABRIC(GpuFabricInfoV, nvmlGpuFabricInfoV_t)
#endif

// While the file DIR/remap-failed exists, GPU 1 has failed to remap a row.
#if DRIVER >= 450
nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
	*corrected = *uncorrected = *pending = 0;
	*failed = gpu(device) == 1 && access(DIR "/remap-failed", F_OK) == 0;
	return NVML_SUCCESS;
}
#endif

// Processes

// A whole GPU has three processes of 100 MiB, and one client of MPS of 50. A compute instance has one of 700.
static unsigned processes(nvmlDevice_t device, int mps, nvmlProcessInfo_t *all) {
	unsigned n = 0;
	if (!mig_on[gpu(device)])
		for (; n < (mps ? 1 : 3); n++)
			all[n] = (nvmlProcessInfo_t){1000 + 10 * mps + n, (mps ? 50 : 100) * MIB, NO_INSTANCE, NO_INSTANCE};
	else if (gpu(device) == MIG_GPU && !mps)
		for (unsigned start = 0; start < STARTS; start++)
			if (instances[start].filled)
				all[n++] = (nvmlProcessInfo_t){2000 + start, 700 * MIB, id_at(start), 0};
	return n;
}

// LISTER defines one version of a list. The last arguments are the fields that its records have.
#define LISTER(name, mps, type, ...) \
	nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, unsigned *count, type *out) { \
		nvmlProcessInfo_t all[STARTS]; \
		unsigned room = *count; \
		if ((*count = processes(device, mps, all)) > room) \
			return NVML_ERROR_INSUFFICIENT_SIZE; \
		for (nvmlProcessInfo_t *p = all; p < all + *count; p++) \
			*out++ = (type){__VA_ARGS__}; \
		return NVML_SUCCESS; \
	}
#define FIELDS_V1 p->pid, p->usedGpuMemory
#define FIELDS FIELDS_V1, p->gpuInstanceId, p->computeInstanceId

LISTER(ComputeRunningProcesses, 0, nvmlProcessInfo_v1_t, FIELDS_V1)
#if DRIVER >= 455
LISTER(ComputeRunningProcesses_v2, 0, nvmlProcessInfo_v2_t, FIELDS)
#endif
#if DRIVER >= 470
LISTER(MPSComputeRunningProcesses, 1, nvmlProcessInfo_v1_t, FIELDS_V1)
LISTER(MPSComputeRunningProcesses_v2, 1, nvmlProcessInfo_v2_t, FIELDS)
#endif
#if DRIVER >= 510
LISTER(ComputeRunningProcesses_v3, 0, nvmlProcessInfo_t, FIELDS)
LISTER(MPSComputeRunningProcesses_v3, 1, nvmlProcessInfo_t, FIELDS)
#endif

// Events

typedef struct {
	int fifo, registered[GPUS];
} event_set;

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
	event_set *s = calloc(1, sizeof *s);
	s->fifo = open(DIR "/xids", O_RDWR | O_CLOEXEC);
	set->handle = (void *)s;
	return s->fifo < 0 ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
	close(((event_set *)set.handle)->fifo);
	free(set.handle);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
	((event_set *)set.handle)->registered[gpu(device)] = (types & nvmlEventTypeXidCriticalError) != 0;
	return NVML_SUCCESS;
}

// A record of the FIFO is three bytes: the GPU, the XID, and the ID of a GPU instance or 0.
static nvmlReturn_t wait_for_xid(nvmlEventSet_t set, nvmlEventData_t *event, unsigned millis, int with_ids) {
	event_set *s = (event_set *)set.handle;
	unsigned char record[3];
	if (poll(&(struct pollfd){s->fifo, POLLIN}, 1, millis) < 1 || read(s->fifo, record, sizeof record) != sizeof record || !s->registered[record[0]])
		return NVML_ERROR_TIMEOUT;
	// NVML does not promise the very handle that was registered, so GPU 1's events come with another.
	event->device.handle = record[0] == 1 ? new_handle(GPU, 1) : gpus[record[0]];
	event->eventType = nvmlEventTypeXidCriticalError, event->eventData = record[1];
	if (with_ids)
		event->gpuInstanceId = record[2] ? record[2] : NO_INSTANCE, event->computeInstanceId = record[2] ? 0 : NO_INSTANCE;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait(nvmlEventSet_t set, nvmlEventData_t *event, unsigned millis) { return wait_for_xid(set, event, millis, 0); }

#if DRIVER >= 450
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned millis) { return wait_for_xid(set, event, millis, 1); }

// MIG

static const struct profile {
	unsigned index, id, slices, span, count;
} profiles[] = {
	{NVML_GPU_INSTANCE_PROFILE_1_SLICE, 19, 1, 1, 7},
	{NVML_GPU_INSTANCE_PROFILE_3_SLICE, 9, 3, 4, 2},
	{NVML_GPU_INSTANCE_PROFILE_7_SLICE, 0, 7, 8, 1},
};

static const struct profile *profile_with(unsigned id) {
	for (const struct profile *p = profiles; p < profiles + COUNT(profiles); p++)
		if (p->id == id)
			return p;
	return NULL;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
	*current = *pending = mig_on[gpu(device)];
	return gpu(device) == 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceSetMigMode(nvmlDevice_t device, unsigned mode, nvmlReturn_t *activation) {
	if (gpu(device) == 0)
		return NVML_ERROR_NOT_SUPPORTED;
	note("MIG mode %d", mig_on[gpu(device)] = mode);
	return *activation = NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfo(nvmlDevice_t device, unsigned index, nvmlGpuInstanceProfileInfo_t *info) {
	gpu(device);
	for (const struct profile *p = profiles; p < profiles + COUNT(profiles); p++)
		if (p->index == index) {
			*info = (nvmlGpuInstanceProfileInfo_t){.id = p->id, .sliceCount = p->slices, .instanceCount = p->count, .memorySizeMB = 10000 * p->span};
			return NVML_SUCCESS;
		}
	return index < NVML_GPU_INSTANCE_PROFILE_7_SLICE ? NVML_ERROR_NOT_SUPPORTED : NVML_ERROR_INVALID_ARGUMENT;
}

// As on a GB200, the driver's name for the 1g is not the one that its memory suggests.
#if DRIVER >= 510
nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfoV(nvmlDevice_t device, unsigned index, nvmlGpuInstanceProfileInfo_v2_t *info) {
	nvmlGpuInstanceProfileInfo_t plain;
	nvmlReturn_t result = nvmlDeviceGetGpuInstanceProfileInfo(device, index, &plain);
	if (info->version != nvmlGpuInstanceProfileInfo_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	if (result == NVML_SUCCESS)
		snprintf(info->name, sizeof info->name, "MIG %ug.%llugb", plain.sliceCount, plain.memorySizeMB / 1000 + (plain.sliceCount == 1));
	return result;
}
#endif

static nvmlReturn_t list_places(nvmlDevice_t device, unsigned id, nvmlGpuInstancePlacement_t *places, unsigned *count) {
	const struct profile *p = profile_with(id);
	gpu(device);
	if (!p)
		return NVML_ERROR_INVALID_ARGUMENT;
	for (*count = 0; *count < p->count; ++*count)
		if (places)
			places[*count] = (nvmlGpuInstancePlacement_t){*count * p->span, p->span};
	return NVML_SUCCESS;
}

// Only the second version can be asked for the count alone.
nvmlReturn_t nvmlDeviceGetGpuInstancePossiblePlacements(nvmlDevice_t device, unsigned id, nvmlGpuInstancePlacement_t *places, unsigned *count) {
	return places ? list_places(device, id, places, count) : NVML_ERROR_INVALID_ARGUMENT;
}

#if DRIVER >= 470
nvmlReturn_t nvmlDeviceGetGpuInstancePossiblePlacements_v2(nvmlDevice_t device, unsigned id, nvmlGpuInstancePlacement_t *places, unsigned *count) {
	return list_places(device, id, places, count);
}

nvmlReturn_t nvmlDeviceCreateGpuInstanceWithPlacement(nvmlDevice_t device, unsigned id, const nvmlGpuInstancePlacement_t *at, nvmlGpuInstance_t *instance) {
	static unsigned serial;
	const struct profile *p = profile_with(id);
	if (gpu(device) != MIG_GPU)
		return NVML_ERROR_NOT_SUPPORTED;
	if (!p || at->size != p->span || at->start % p->span || at->start / p->span >= p->count)
		return NVML_ERROR_INVALID_ARGUMENT;
	for (unsigned start = 0; start < at->start + at->size; start++)
		if (instances[start].serial && start + instances[start].profile->span > at->start)
			return NVML_ERROR_INSUFFICIENT_RESOURCES;
	instances[at->start].serial = ++serial, instances[at->start].profile = p;
	instance->handle = new_handle(GPU_INSTANCE, at->start);
	note("create %ug", p->slices);
	return NVML_SUCCESS;
}
#endif

nvmlReturn_t nvmlGpuInstanceDestroy(nvmlGpuInstance_t instance) {
	unsigned start = index_of(instance.handle, GPU_INSTANCE);
	if (instances[start].filled)
		return NVML_ERROR_IN_USE;
	instances[start].serial = 0;
	note("destroy %ug", instances[start].profile->slices);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstances(nvmlDevice_t device, unsigned id, nvmlGpuInstance_t *all, unsigned *count) {
	*count = 0;
	for (unsigned start = 0; gpu(device) == MIG_GPU && start < STARTS; start++)
		if (instances[start].serial && instances[start].profile->id == id)
			all[(*count)++].handle = new_handle(GPU_INSTANCE, start);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpuInstanceGetInfo(nvmlGpuInstance_t instance, nvmlGpuInstanceInfo_t *info) {
	unsigned start = index_of(instance.handle, GPU_INSTANCE);
	const struct profile *p = instances[start].profile;
	*info = (nvmlGpuInstanceInfo_t){.device = {gpus[MIG_GPU]}, .id = id_at(start), .profileId = p->id, .placement = {start, p->span}};
	return NVML_SUCCESS;
}

// The one profile of a GPU instance has the same index as that instance's own.
nvmlReturn_t nvmlGpuInstanceGetComputeInstanceProfileInfo(nvmlGpuInstance_t instance, unsigned index, unsigned engines, nvmlComputeInstanceProfileInfo_t *info) {
	const struct profile *p = instances[index_of(instance.handle, GPU_INSTANCE)].profile;
	if (index != p->index)
		return NVML_ERROR_NOT_SUPPORTED;
	*info = (nvmlComputeInstanceProfileInfo_t){.id = index, .sliceCount = p->slices, .instanceCount = 1, .multiprocessorCount = 16 * p->slices};
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpuInstanceCreateComputeInstance(nvmlGpuInstance_t instance, unsigned id, nvmlComputeInstance_t *compute) {
	unsigned start = index_of(instance.handle, GPU_INSTANCE);
	if (id != instances[start].profile->index)
		return NVML_ERROR_INVALID_ARGUMENT;
	if (instances[start].filled)
		return NVML_ERROR_INSUFFICIENT_RESOURCES;
	instances[start].filled = 1;
	compute->handle = new_handle(COMPUTE_INSTANCE, start);
	note("create %uc", instances[start].profile->slices);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlComputeInstanceDestroy(nvmlComputeInstance_t compute) {
	unsigned start = index_of(compute.handle, COMPUTE_INSTANCE);
	instances[start].filled = 0;
	note("destroy %uc", instances[start].profile->slices);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpuInstanceGetComputeInstances(nvmlGpuInstance_t instance, unsigned id, nvmlComputeInstance_t *all, unsigned *count) {
	unsigned start = index_of(instance.handle, GPU_INSTANCE);
	if ((*count = instances[start].filled && id == instances[start].profile->index))
		all->handle = new_handle(COMPUTE_INSTANCE, start);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlComputeInstanceGetInfo(nvmlComputeInstance_t compute, nvmlComputeInstanceInfo_t *info) {
	info->id = 0, info->profileId = instances[index_of(compute.handle, COMPUTE_INSTANCE)].profile->index;
	return NVML_SUCCESS;
}

#if DRIVER >= 470
nvmlReturn_t nvmlComputeInstanceGetInfo_v2(nvmlComputeInstance_t compute, nvmlComputeInstanceInfo_t *info) {
	info->placement = (nvmlComputeInstancePlacement_t){0, instances[index_of(compute.handle, COMPUTE_INSTANCE)].profile->slices};
	return nvmlComputeInstanceGetInfo(compute, info);
}
#endif

GETTER(MaxMigDeviceCount, unsigned, STARTS - 1)

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *mig) {
	if (gpu(device) != MIG_GPU || index >= STARTS || !instances[index].filled)
		return NVML_ERROR_NOT_FOUND;
	mig->handle = new_handle(MIG_DEVICE, index);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t mig, unsigned *id) {
	*id = id_at(index_of(mig.handle, MIG_DEVICE));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t mig, unsigned *id) {
	index_of(mig.handle, MIG_DEVICE);
	*id = 0;
	return NVML_SUCCESS;
}
#endif

// GPM

#if DRIVER >= 520
nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) {
	support->isSupportedDevice = gpu(device) == MIG_GPU;
	return support->version == NVML_GPM_SUPPORT_VERSION ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

// A sample holds the number of samples that had been taken by then.
nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
	samples++;
	sample->handle = calloc(1, sizeof(unsigned));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
	samples--;
	free(sample.handle);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned id, nvmlGpmSample_t sample) {
	static unsigned taken;
	unsigned start = id - id_at(0);
	if (gpu(device) != MIG_GPU || start >= STARTS || !instances[start].serial)
		return NVML_ERROR_INVALID_ARGUMENT;
	*(unsigned *)sample.handle = ++taken;
	return NVML_SUCCESS;
}

// The first answer for the bandwidth is no number, as a ratio of counters that stood still would be.
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *get) {
	static unsigned answers;
	if (get->version != NVML_GPM_METRICS_GET_VERSION || *(unsigned *)get->sample1.handle >= *(unsigned *)get->sample2.handle)
		return NVML_ERROR_INVALID_ARGUMENT;
	for (nvmlGpmMetric_t *m = get->metrics; m < get->metrics + get->numMetrics; m++) {
		m->nvmlReturn = m->metricId == NVML_GPM_METRIC_SM_UTIL || m->metricId == NVML_GPM_METRIC_DRAM_BW_UTIL ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
		m->value = m->metricId == NVML_GPM_METRIC_SM_UTIL ? 42.6 : answers ? 12.2 : NAN;
	}
	answers++;
	return NVML_SUCCESS;
}
#endif

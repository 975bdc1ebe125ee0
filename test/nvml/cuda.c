// A stand-in for libcuda.so.1, for the host of standin.c when that is built with HEX_UUIDS.
//
// It shows the whole GPUs whose nodes the kernel lets it open, or the device that CUDA_VISIBLE_DEVICES names.
// It notes each context in DIR/contexts. Files in DIR break it: no-fabric, no-context, other-device and crash.

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100, SYSTEM_NOT_READY = 802 };
enum { GPUS = 3, WHOLE_GPUS = 2, MULTIPROCESSOR_COUNT = 16 };

// A handle is not the device's ordinal, so that a mix-up shows.
enum { FIRST_HANDLE = 40 };

static struct device {
	int is_mig;
	unsigned number; // the last digits of its UUID
} devices[GPUS];

static int count = -1;

static int exists(const char *path) { return access(path, F_OK) == 0; }

static int reaches(unsigned gpu) {
	char path[sizeof DIR + 32];
	snprintf(path, sizeof path, DIR "/dev/nvidia%u", GPUS - 1 - gpu);
	return open(path, O_RDONLY) >= 0 || errno != EPERM;
}

static struct device *device_of(int handle) {
	if (handle < FIRST_HANDLE || handle >= FIRST_HANDLE + count)
		abort();
	return &devices[handle - FIRST_HANDLE];
}

int cuInit(unsigned flags) {
	fputs("stand-in: a library may print anything {\n", stderr);
	if (exists(DIR "/crash"))
		abort();
	if (flags != 0)
		return INVALID_VALUE;
	if (exists(DIR "/no-fabric"))
		return SYSTEM_NOT_READY;
	count = 0;
	for (unsigned gpu = 0; gpu < WHOLE_GPUS; gpu++)
		if (reaches(gpu))
			devices[count++] = (struct device){0, gpu};
	const char *name = getenv("CUDA_VISIBLE_DEVICES");
	if (!name) // it does not know the MIG devices, so it shows none of them
		return SUCCESS;
	if (strrchr(name, '-'))
		devices[0] = (struct device){strncmp(name, "MIG-", 4) == 0, atoi(strrchr(name, '-') + 1)};
	else if (atoi(name) < count)
		devices[0] = devices[atoi(name)];
	else
		return NO_DEVICE;
	count = 1;
	return SUCCESS;
}

int cuGetErrorName(int result, const char **name) {
	*name = "CUDA_ERROR_SYSTEM_NOT_READY";
	return result == SYSTEM_NOT_READY ? SUCCESS : INVALID_VALUE;
}

int cuDeviceGetCount(int *out) {
	*out = count;
	return count < 0 ? NOT_INITIALIZED : SUCCESS;
}

int cuDeviceGet(int *handle, int ordinal) {
	*handle = FIRST_HANDLE + ordinal;
	return SUCCESS;
}

static int write_uuid(unsigned char uuid[16], unsigned number) {
	number += exists(DIR "/other-device");
	memset(uuid, 0, 16);
	for (unsigned char *digits = uuid + 15; number; number /= 100)
		*digits-- = number / 10 % 10 << 4 | number % 10;
	return SUCCESS;
}

// The first version gives a MIG device the UUID of its GPU.
int cuDeviceGetUuid(unsigned char uuid[16], int handle) {
	return write_uuid(uuid, device_of(handle)->is_mig ? GPUS - 1 : device_of(handle)->number);
}

int cuDeviceGetUuid_v2(unsigned char uuid[16], int handle) { return write_uuid(uuid, device_of(handle)->number); }

// Every MIG device has the memory of the smallest profile.
int cuDeviceTotalMem_v2(size_t *bytes, int handle) {
	*bytes = (size_t)(device_of(handle)->is_mig ? 10000 : 81408) << 20;
	return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int handle) {
	*value = device_of(handle)->is_mig ? 16 : 132;
	return attribute == MULTIPROCESSOR_COUNT ? SUCCESS : INVALID_VALUE;
}

static int note(const char *what, const struct device *d) {
	FILE *contexts = fopen(DIR "/contexts", "ae");
	if (!contexts)
		abort();
	fprintf(contexts, "%s %s %u\n", what, d->is_mig ? "MIG" : "GPU", d->number);
	fclose(contexts);
	return SUCCESS;
}

int cuCtxCreate_v2(struct device **context, unsigned flags, int handle) {
	if (exists(DIR "/no-context"))
		return OUT_OF_MEMORY;
	*context = device_of(handle);
	return flags == 0 ? note("create", *context) : INVALID_VALUE;
}

int cuCtxDestroy_v2(struct device *context) { return note("destroy", context); }

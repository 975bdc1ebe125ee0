package cuda

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>

// Go cannot call through a pointer, so each signature has a function. A CUdevice and a CUresult are ints.
static int call_init(void *f) { return ((int (*)(unsigned))f)(0); }
static int call_pointer(void *f, void *pointer) { return ((int (*)(void *))f)(pointer); }
static int call_get(void *f, void *out, int device) { return ((int (*)(void *, int))f)(out, device); }
static int call_get_with(void *f, void *out, int with, int device) { return ((int (*)(void *, int, int))f)(out, with, device); }
static int call_name(void *f, int result, const char **name) { return ((int (*)(int, const char **))f)(result, name); }
*/
import "C"

import (
	"fmt"
	"runtime"
	"unsafe"
)

// The numbers that cuda.h fixes.
const (
	multiprocessorCount = 16 // an attribute
	noFlags             = 0
)

// library is the driver's libcuda. After a call has failed it makes no other.
type library struct {
	handle unsafe.Pointer
	err    error
}

// Library returns the real CUDA. It is for a process of its own, since CUDA reads the environment only once.
func Library() Driver { return &library{} }

func (l *library) lookUp(name string) unsafe.Pointer {
	symbol := C.CString(name)
	defer C.free(unsafe.Pointer(symbol))
	return C.dlsym(l.handle, symbol)
}

func (l *library) call(name string, with func(f unsafe.Pointer) C.int) {
	if l.err != nil {
		return
	}
	f := l.lookUp(name)
	if f == nil {
		l.err = fmt.Errorf("libcuda.so.1 has no %s", name)
		return
	}
	if result := with(f); result != 0 {
		l.err = fmt.Errorf("%s gives error %d%s", name, result, l.errorName(result))
	}
}

func (l *library) errorName(result C.int) string {
	var name *C.char
	if f := l.lookUp("cuGetErrorName"); f == nil || C.call_name(f, result, &name) != 0 {
		return ""
	}
	return ", " + C.GoString(name)
}

func (l *library) get(name string, out unsafe.Pointer, device C.int) {
	l.call(name, func(f unsafe.Pointer) C.int { return C.call_get(f, out, device) })
}

func (l *library) device(ordinal int) (device C.int) {
	l.get("cuDeviceGet", unsafe.Pointer(&device), C.int(ordinal))
	return device
}

func (l *library) Devices() ([]Device, error) {
	runtime.LockOSThread() // the loader's error is the thread's
	defer runtime.UnlockOSThread()
	name := C.CString("libcuda.so.1")
	defer C.free(unsafe.Pointer(name))
	l.handle = C.dlopen(name, C.RTLD_NOW)
	if l.handle == nil {
		return nil, fmt.Errorf("%w (%s)", ErrNoLibrary, C.GoString(C.dlerror()))
	}
	var count C.int
	l.call("cuInit", func(f unsafe.Pointer) C.int { return C.call_init(f) })
	l.call("cuDeviceGetCount", func(f unsafe.Pointer) C.int { return C.call_pointer(f, unsafe.Pointer(&count)) })
	var devices []Device
	for ordinal := range int(count) {
		devices = append(devices, l.describe(l.device(ordinal)))
	}
	return devices, l.err
}

func (l *library) describe(device C.int) Device {
	// Only the second version tells a MIG device from its GPU. It came with driver 470.
	getUUID := "cuDeviceGetUuid_v2"
	if l.lookUp(getUUID) == nil {
		getUUID = "cuDeviceGetUuid"
	}
	var uuid [16]byte
	var bytes C.size_t
	var sms C.int
	l.get(getUUID, unsafe.Pointer(&uuid), device)
	l.get("cuDeviceTotalMem_v2", unsafe.Pointer(&bytes), device)
	l.call("cuDeviceGetAttribute", func(f unsafe.Pointer) C.int {
		return C.call_get_with(f, unsafe.Pointer(&sms), multiprocessorCount, device)
	})
	return Device{
		UUID:      fmt.Sprintf("%x-%x-%x-%x-%x", uuid[:4], uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:]),
		MemoryMiB: int64(bytes >> 20),
		SMs:       int(sms),
	}
}

func (l *library) Open(ordinal int) error {
	runtime.LockOSThread() // a context is current on the thread that made it
	defer runtime.UnlockOSThread()
	device := l.device(ordinal)
	var context unsafe.Pointer
	l.call("cuCtxCreate_v2", func(f unsafe.Pointer) C.int { return C.call_get_with(f, unsafe.Pointer(&context), noFlags, device) })
	l.call("cuCtxDestroy_v2", func(f unsafe.Pointer) C.int { return C.call_pointer(f, context) })
	return l.err
}

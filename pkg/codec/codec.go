// Package codec is the one encoding of everything that Basalt stores or sends:
// deterministic CBOR, in length-prefixed frames. Fields are numbered, and a
// number is never given a new meaning.
package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/fxamacker/cbor/v2"
)

// Raw is an encoded value that is passed on without being decoded.
type Raw = cbor.RawMessage

// Unlimited is the frame limit for input that Basalt wrote itself.
const Unlimited = math.MaxInt32

// ErrTooLarge reports a frame over the reader's limit.
var ErrTooLarge = errors.New("message is too large")

// Strings travel as bytes, since paths and environments need not be UTF-8.
var (
	encoder = must(cbor.EncOptions{
		Sort:      cbor.SortCoreDeterministic,
		String:    cbor.StringToByteString,
		OmitEmpty: cbor.OmitEmptyGoValue,
	}.UserBufferEncMode())
	decoder       = decoderOf(1<<24, cbor.ExtraDecErrorNone)
	strictDecoder = decoderOf(1<<24, cbor.ExtraDecErrorUnknownField)
	// An element of one byte may become hundreds in memory.
	requestDecoder = decoderOf(1<<18, cbor.ExtraDecErrorNone)
)

// A frame with a limit below trustedLimit is read as a request.
const trustedLimit = 128 << 20

func decoderOf(maxElements int, refuse cbor.ExtraDecErrorCond) cbor.DecMode {
	// Basalt writes no tags, and a bad one in a Raw could not be encoded again.
	return must(cbor.DecOptions{
		TagsMd: cbor.TagsForbidden, ByteStringToString: cbor.ByteStringToStringAllowed,
		MaxArrayElements: maxElements, ExtraReturnErrors: refuse,
	}.DecMode())
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Marshal encodes v. It panics on a type that has no encoding, which no input can cause.
func Marshal(v any) []byte { return must(encoder.Marshal(v)) }

// Unmarshal decodes data into v.
func Unmarshal(data []byte, v any) error { return decoder.Unmarshal(data, v) }

// ErrUnknownField reports data that holds more than the type that it is decoded into.
var ErrUnknownField = errors.New("unknown field")

// UnmarshalStrict is Unmarshal, except that a field which v lacks is ErrUnknownField.
func UnmarshalStrict(data []byte, v any) error {
	err := strictDecoder.Unmarshal(data, v)
	if _, unknown := errors.AsType[*cbor.UnknownFieldError](err); unknown {
		return ErrUnknownField
	}
	return err
}

// UnmarshalRequest is Unmarshal for what a user or a host sends, whose lists are shorter.
func UnmarshalRequest(data []byte, v any) error { return requestDecoder.Unmarshal(data, v) }

// spare holds buffers for later frames: 2 MiB at most.
var spare = make(chan *bytes.Buffer, 8)

const maxSpare = 256 << 10

func borrow() *bytes.Buffer {
	select {
	case buf := <-spare:
		return buf
	default:
		return &bytes.Buffer{}
	}
}

func release(buf *bytes.Buffer) {
	if buf.Reset(); buf.Cap() > maxSpare {
		return
	}
	select {
	case spare <- buf:
	default:
	}
}

// Write sends v as one frame, in a single write.
func Write(w io.Writer, v any) error {
	buf := borrow()
	defer release(buf)
	buf.WriteString("size")
	if err := encoder.MarshalToBuffer(v, buf); err != nil {
		return err
	}
	frame := buf.Bytes()
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	_, err := w.Write(frame)
	return err
}

// Read decodes the next frame into v. It returns io.EOF only between frames.
func Read(r io.Reader, limit int, v any) error {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(header[:]))
	if size > int64(limit) {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, limit)
	}
	// Memory follows the bytes that arrive, not the size that the sender claims.
	buf := borrow()
	defer release(buf) // decoding copies what it keeps
	for have := 0; have < int(size); have = buf.Len() {
		more := min(int(size)-have, max(7*have, 64<<10))
		buf.Grow(more)
		next := buf.AvailableBuffer()[:more]
		if _, err := io.ReadFull(r, next); errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		} else if err != nil {
			return err
		}
		buf.Write(next)
	}
	if size == 0 {
		return io.ErrUnexpectedEOF
	} else if limit < trustedLimit {
		return UnmarshalRequest(buf.Bytes(), v)
	}
	return Unmarshal(buf.Bytes(), v)
}

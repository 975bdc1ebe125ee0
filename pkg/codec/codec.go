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
	decoder = must(cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed,
		MaxArrayElements:   1 << 24,
	}.DecMode())
)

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

// Write sends v as one frame, in a single write.
func Write(w io.Writer, v any) error {
	buf := bytes.NewBuffer(make([]byte, 4, 512))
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
	body := bytes.NewBuffer(make([]byte, 0, min(size, 64<<10)+bytes.MinRead))
	if _, err := io.CopyN(body, r, size); errors.Is(err, io.EOF) || size == 0 {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	return Unmarshal(body.Bytes(), v)
}

package history

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"basalt/pkg/job"
)

// cursorFormat has a fixed width, so that one write replaces it.
const cursorFormat = "%020d %020d\n"

// lockCursor returns the last record in lsb.acct, and the file's size after it.
func lockCursor(dir string) (cursor *os.File, written uint64, size int64, err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, 0, 0, err
	}
	if cursor, err = os.OpenFile(filepath.Join(dir, ".lsb.acct.cursor"), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, 0, 0, err
	}
	var content []byte
	if err = syscall.Flock(int(cursor.Fd()), syscall.LOCK_EX); err == nil {
		content, err = io.ReadAll(cursor)
	}
	// Only its first write can be torn, since the later ones replace part of one sector.
	if err == nil && bytes.HasSuffix(content, []byte("\n")) && !bytes.Contains(content, []byte{0}) {
		_, err = fmt.Sscanf(string(content), "%d %d", &written, &size)
	}
	if err != nil {
		cursor.Close()
		return nil, 0, 0, fmt.Errorf("%s: %w", cursor.Name(), err)
	}
	return cursor, written, size, nil
}

func saveCursor(cursor *os.File, written uint64, size int64) error {
	_, err := cursor.WriteAt(fmt.Appendf(nil, cursorFormat, written, size), 0)
	return errors.Join(err, cursor.Sync())
}

// RewindExport makes Export go on after last, if it has got further: a recovery uses serial numbers again.
func RewindExport(dir string, last uint64) error {
	cursor, written, size, err := lockCursor(dir)
	if err != nil {
		return err
	}
	defer cursor.Close()
	if written <= last {
		return nil
	}
	return saveCursor(cursor, last, size)
}

// Export appends to lsb.acct in dir the records that it lacks, stopping at a gap
// unless skipGaps is set. A cursor beside the file, under a lock, lets any
// number of masters share the directory and write each record once.
func (s *Store) Export(ctx context.Context, dir string, skipGaps bool) error {
	cursor, written, size, err := lockCursor(dir)
	if err != nil {
		return err
	}
	defer cursor.Close()
	file, err := os.OpenFile(filepath.Join(dir, "lsb.acct"), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	save := func(serial uint64) (err error) {
		if size, err = file.Seek(0, io.SeekEnd); err == nil {
			err = saveCursor(cursor, serial, size)
		}
		return err
	}
	// resume takes back a write that was cut short. A file of any other size has been rotated or added to.
	resume := func(next []byte) error {
		tail := make([]byte, len(next))
		n, _ := file.ReadAt(tail, size)
		// After a power cut, any sector of it may be zeros.
		if n > 0 && slices.EqualFunc(tail[:n], next[:n], func(found, wanted byte) bool { return found == wanted || found == 0 }) {
			return file.Truncate(size)
		} else if actual, err := file.Seek(0, io.SeekEnd); err != nil || actual == size {
			return err
		}
		return save(written)
	}

	w, last, errGap := bufio.NewWriterSize(file, 64<<10), written, errors.New("gap")
	err = s.scanSpan(ctx, Span{written + 1, math.MaxInt64}, func(r job.Record) error {
		if r.Serial != last+1 && !skipGaps {
			return errGap
		}
		for j := range r.Job.Elements() {
			line := finishRecord(w.AvailableBuffer(), j)
			if last == written {
				if err := resume(line); err != nil {
					return err
				}
			}
			_, _ = w.Write(line) // Flush reports a failure
			last = r.Serial
		}
		return nil
	})
	if err != nil && !errors.Is(err, errGap) {
		return err
	} else if last == written {
		return nil
	}
	if err := errors.Join(w.Flush(), file.Sync()); err != nil {
		return err
	}
	return save(last)
}

// ConcealExport makes the directory of lsb.acct if need be, and shuts out all but its owner and group.
func ConcealExport(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil || info.Mode()&0o007 == 0 {
		return err
	}
	return os.Chmod(dir, info.Mode()&^0o007)
}

package history

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"basalt/pkg/job"
)

// cursorFormat has a fixed width, so that one write replaces it.
const cursorFormat = "%020d %020d\n"

// Export appends to lsb.acct in dir the records that it lacks, stopping at a gap
// unless skipGaps is set. A cursor beside the file, under a lock, lets any
// number of masters share the directory and write each record once.
func (s *Store) Export(ctx context.Context, dir string, skipGaps bool) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	cursor, err := os.OpenFile(filepath.Join(dir, ".lsb.acct.cursor"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer cursor.Close()
	if err := syscall.Flock(int(cursor.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	var written uint64
	var size int64
	if _, err := fmt.Fscanf(cursor, "%d %d", &written, &size); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", cursor.Name(), err)
	}
	file, err := os.OpenFile(filepath.Join(dir, "lsb.acct"), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	save := func(serial uint64) (err error) {
		if size, err = file.Seek(0, io.SeekEnd); err == nil {
			_, err = cursor.WriteAt(fmt.Appendf(nil, cursorFormat, serial, size), 0)
		}
		return errors.Join(err, cursor.Sync())
	}
	// resume takes back a write that was cut short. A file of any other size has been rotated or added to.
	resume := func(next []byte) error {
		tail := make([]byte, len(next))
		n, _ := file.ReadAt(tail, size)
		if n > 0 && bytes.Equal(tail[:n], next[:n]) {
			return file.Truncate(size)
		} else if actual, err := file.Seek(0, io.SeekEnd); err != nil || actual == size {
			return err
		}
		return save(written)
	}

	w, last, errGap := bufio.NewWriterSize(file, 64<<10), written, errors.New("gap")
	err = s.Scan(ctx, Query{Serials: Span{written + 1, 1 << 62}}, func(r job.Record) error {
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

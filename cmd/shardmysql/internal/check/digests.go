package check

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
)

// digest stands for the values of a key.
type digest [16]byte

// digestOf takes values that are bytes.
func digestOf(values []driver.Value) digest {
	joined := make([]byte, 0, 256)
	for _, value := range values {
		part, _ := value.([]byte)
		joined = append(binary.AppendUvarint(joined, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(joined)
	return digest(sum[:len(digest{})])
}

// digestsInMemory is how many digests are sorted at once: 32 MiB of them.
const digestsInMemory = 2 << 20

// digests finds repeats among more digests than memory holds, by dealing them
// into temporary files. Goroutines may add at the same time.
type digests struct {
	mu sync.Mutex
	// held has them all if there are no files.
	held    []digest
	dir     string
	files   []*os.File
	writers []*bufio.Writer
}

func newDigests(expected, inMemory int64) (_ *digests, err error) {
	if expected <= inMemory {
		return &digests{held: make([]digest, 0, expected)}, nil
	}
	all := &digests{}
	if all.dir, err = os.MkdirTemp("", "shardmysql-check-"); err != nil {
		return nil, err
	}
	for i := range 1 + int(expected/inMemory) {
		file, err := os.Create(filepath.Join(all.dir, strconv.Itoa(i)))
		if err != nil {
			all.close()
			return nil, err
		}
		all.files, all.writers = append(all.files, file), append(all.writers, bufio.NewWriter(file))
	}
	return all, nil
}

func (all *digests) add(d digest) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.files == nil {
		all.held = append(all.held, d)
		return
	}
	_, _ = all.writers[binary.BigEndian.Uint64(d[:])%uint64(len(all.files))].Write(d[:]) // Flush reports a failure.
}

// repeated counts the digests that were added more than once, and returns up to most of them.
func (all *digests) repeated(most int) (count int64, some []digest, err error) {
	for i := range max(1, len(all.files)) {
		if all.files != nil {
			if err := all.load(i); err != nil {
				return 0, nil, err
			}
		}
		held := all.held
		slices.SortFunc(held, func(a, b digest) int { return bytes.Compare(a[:], b[:]) })
		for at := 1; at < len(held); at++ {
			if held[at] == held[at-1] && (at == 1 || held[at] != held[at-2]) {
				if count++; len(some) < most {
					some = append(some, held[at])
				}
			}
		}
	}
	return count, some, nil
}

// load reads a file into held.
func (all *digests) load(file int) error {
	if err := all.writers[file].Flush(); err != nil {
		return err
	}
	reader := bufio.NewReader(io.NewSectionReader(all.files[file], 0, math.MaxInt64))
	all.held = all.held[:0]
	for d := (digest{}); ; all.held = append(all.held, d) {
		if _, err := io.ReadFull(reader, d[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// close removes the files. A failure leaves them to the system.
func (all *digests) close() {
	for _, file := range all.files {
		_ = file.Close()
	}
	_ = os.RemoveAll(all.dir)
}

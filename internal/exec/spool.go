package exec

import (
	"bufio"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

// spoolFile is a temporary file that the spools of one connection write in
// turn. The last of them to be closed removes it.
type spoolFile struct {
	file  *os.File
	users atomic.Int32
}

func (f *spoolFile) open() (err error) {
	if f.file == nil {
		if f.file, err = os.CreateTemp("", "shardmysql-spool-"); err != nil {
			return err
		}
		// Where an open file can be unlinked, a crash then leaves nothing behind.
		_ = os.Remove(f.file.Name())
	}
	f.users.Add(1)
	return nil
}

func (f *spoolFile) release() {
	if f.users.Add(-1) == 0 {
		_ = f.file.Close() // its content is no longer wanted
		_ = os.Remove(f.file.Name())
	}
}

// spooled is a whole result, as records: the first in memory, the rest in a file.
type spooled struct {
	Header
	// memory is read from offset on.
	memory []byte
	offset int
	file   *spoolFile
	reader *bufio.Reader
	record []byte // the last that was read from the file
	// left counts the unread rows, and size the bytes of all.
	left, size int64
	zone       *time.Location
}

// Spool reads all of rows and closes them. It keeps so many in memory, and the
// rest in a temporary file.
func Spool(rows Rows, inMemory int) (Rows, error) {
	return spool(rows, room{rows: inMemory, bytes: maxSpooledInMemory}, &spoolFile{})
}

// maxSpooledInMemory bounds the bytes that all spools of a fan-out keep out of files.
const maxSpooledInMemory = 32 << 20

// room is how much of one result may stay in memory.
type room struct {
	rows  int
	bytes int64
}

// errNoRoom says that rows need a file, and were given none.
var errNoRoom = errors.New("the rows do not fit in memory")

// spool reads all of rows and closes them. File may be nil.
func spool(rows Rows, left room, file *spoolFile) (Rows, error) {
	s := &spooled{}
	if err := s.fill(rows, left, file); err != nil {
		return nil, err
	}
	return s, nil
}

// fill is spool for a spooled that is new, but for its memory.
func (s *spooled) fill(rows Rows, left room, file *spoolFile) error {
	s.Header = rows.Columns()
	var writer *bufio.Writer
	var start int64
	err := Each(rows, func(row []driver.Value) (err error) {
		kept := len(s.memory)
		if err := s.encode(row); err != nil {
			return err
		}
		record := s.memory[kept:]
		if s.left, s.size = s.left+1, s.size+int64(len(record)); s.left <= int64(left.rows) && s.size <= left.bytes {
			return nil
		}
		if s.memory = s.memory[:kept]; file == nil {
			return errNoRoom
		} else if writer == nil {
			if err := file.open(); err != nil {
				return spoolError(err)
			}
			s.file, writer = file, bufio.NewWriter(file.file)
			if start, err = file.file.Seek(0, io.SeekEnd); err != nil {
				return spoolError(err)
			}
		}
		_, err = writer.Write(record)
		return spoolError(err)
	})
	if err == nil && writer != nil {
		err = spoolError(writer.Flush())
		s.reader = bufio.NewReader(io.NewSectionReader(file.file, start, s.size-int64(len(s.memory))))
	}
	if err != nil {
		_ = s.Close() // never fails
	}
	return err
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("shardmysql: spooling the rows of a shard that shares its connection (set TMPDIR): %w", err)
}

// The tags of the values in a record. A spool never outlives its process.
const (
	tagNull = iota
	tagInt
	tagUint
	tagFloat32
	tagFloat64
	tagBool
	tagBytes
	tagTime
	tagZeroTime
)

// encode adds a record to memory: a row's length and, for each value, a tag and eight
// bytes, which the bytes of a string follow.
func (s *spooled) encode(row []driver.Value) error {
	start, record := len(s.memory), binary.LittleEndian.AppendUint32(s.memory, 0)
	add := func(tag byte, word uint64) { record = binary.LittleEndian.AppendUint64(append(record, tag), word) }
	for _, value := range row {
		switch v := value.(type) {
		case nil:
			add(tagNull, 0)
		case int64:
			add(tagInt, uint64(v))
		case uint64:
			add(tagUint, v)
		case float32:
			add(tagFloat32, uint64(math.Float32bits(v)))
		case float64:
			add(tagFloat64, math.Float64bits(v))
		case bool:
			if add(tagBool, 0); v {
				record[len(record)-1] = 1
			}
		case []byte:
			add(tagBytes, uint64(len(v)))
			record = append(record, v...)
		case time.Time:
			if v.IsZero() && v.Location() == time.UTC {
				add(tagZeroTime, 0)
				continue
			}
			add(tagTime, uint64(v.UnixMicro()))
			s.zone = v.Location() // the source's loc, the same for all its values
		default:
			return fmt.Errorf("shardmysql: cannot spool a value of type %T", value)
		}
	}
	binary.LittleEndian.PutUint32(record[start:], uint32(len(record)-start-4))
	s.memory = record
	return nil
}

// nextRecord returns a record without its length.
func (s *spooled) nextRecord() ([]byte, error) {
	if rest := s.memory[s.offset:]; len(rest) > 0 {
		s.offset += 4 + int(binary.LittleEndian.Uint32(rest))
		return rest[4:], nil
	}
	s.record = slices.Grow(s.record[:0], 4)[:4]
	if _, err := io.ReadFull(s.reader, s.record); err != nil {
		return nil, spoolError(err)
	}
	size := int(binary.LittleEndian.Uint32(s.record))
	s.record = slices.Grow(s.record[:0], size)[:size]
	_, err := io.ReadFull(s.reader, s.record)
	return s.record, spoolError(err)
}

func (s *spooled) Next(dest []driver.Value) error {
	if s.left == 0 {
		return io.EOF
	}
	s.left--
	rest, err := s.nextRecord()
	if err != nil {
		return err
	}
	for i := range dest {
		tag, word := rest[0], binary.LittleEndian.Uint64(rest[1:])
		rest = rest[9:]
		switch tag {
		case tagNull:
			dest[i] = nil
		case tagInt:
			dest[i] = int64(word)
		case tagUint:
			dest[i] = word
		case tagFloat32:
			dest[i] = math.Float32frombits(uint32(word))
		case tagFloat64:
			dest[i] = math.Float64frombits(word)
		case tagBool:
			dest[i] = word != 0
		case tagBytes:
			dest[i], rest = rest[:word:word], rest[word:]
		case tagTime:
			dest[i] = time.UnixMicro(int64(word)).In(s.zone)
		case tagZeroTime:
			dest[i] = time.Time{}
		}
	}
	return nil
}

func (s *spooled) Close() error {
	if s.file != nil {
		s.file.release()
	}
	s.file, s.memory, s.left = nil, nil, 0
	return nil
}

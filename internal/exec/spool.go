package exec

import (
	"bufio"
	"database/sql/driver"
	"encoding/binary"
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

// spooled is a whole result: its first rows in memory, the rest in a file.
type spooled struct {
	Buffer
	file   *spoolFile
	reader *bufio.Reader
	left   int64
	record []byte
	zone   *time.Location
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

// spool reads all of rows and closes them.
func spool(rows Rows, left room, file *spoolFile) (Rows, error) {
	s := &spooled{Buffer: Buffer{Header: rows.Columns()}}
	var writer *bufio.Writer
	var start, size int64
	err := Each(rows, func(row []driver.Value) (err error) {
		if left.rows, left.bytes = left.rows-1, left.bytes-Size(row); left.rows >= 0 && left.bytes >= 0 {
			s.Rows = append(s.Rows, Keep(row))
			return nil
		}
		if writer == nil {
			if err := file.open(); err != nil {
				return spoolError(err)
			}
			s.file, writer = file, bufio.NewWriter(file.file)
			if start, err = file.file.Seek(0, io.SeekEnd); err != nil {
				return spoolError(err)
			}
		}
		if err := s.encode(row); err != nil {
			return err
		}
		s.left++
		size += int64(len(s.record))
		_, err = writer.Write(s.record)
		return spoolError(err)
	})
	if err == nil && writer != nil {
		err = spoolError(writer.Flush())
		s.reader = bufio.NewReader(io.NewSectionReader(file.file, start, size))
	}
	if err != nil {
		_ = s.Close() // never fails
		return nil, err
	}
	return s, nil
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("shardmysql: spooling the rows of a shard that shares its connection (set TMPDIR, or raise fanoutConns): %w", err)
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

// encode sets record to a row's length and, for each value, a tag and eight
// bytes, which the bytes of a string follow.
func (s *spooled) encode(row []driver.Value) error {
	record := binary.LittleEndian.AppendUint32(s.record[:0], 0)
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
	binary.LittleEndian.PutUint32(record, uint32(len(record)-4))
	s.record = record
	return nil
}

func (s *spooled) Next(dest []driver.Value) error {
	if len(s.Rows) > 0 || s.left == 0 {
		return s.Buffer.Next(dest)
	}
	s.left--
	if _, err := io.ReadFull(s.reader, s.record[:4]); err != nil {
		return spoolError(err)
	}
	size := int(binary.LittleEndian.Uint32(s.record))
	s.record = slices.Grow(s.record[:0], size)[:size]
	if _, err := io.ReadFull(s.reader, s.record); err != nil {
		return spoolError(err)
	}
	rest := s.record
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
	s.file, s.left = nil, 0
	return s.Buffer.Close()
}

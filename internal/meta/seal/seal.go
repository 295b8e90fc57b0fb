// Package seal encrypts and authenticates cursor tokens, under keys that the
// processes of a topology share without being configured.
package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
)

// A box is a label, a salt, and the padded text under AES-256-GCM. The salt gives
// each box a key of its own, so that there is no limit on their number.
const (
	secretSize = 32
	labelSize  = 6 // the key's origin, and four bytes of its hash
	saltSize   = 12
	// Texts are padded to a power of two, and to at least minPadded bytes, so
	// that the length of a box says next to nothing.
	minPadded = 128
	padMark   = 0x80
)

// origin says where a key comes from. Boxes hold it.
type origin uint16

const (
	stored origin = iota // in the sources, or by the caller of WithSecret
	fromPassword
	fromServer // plus the number of the source
)

type label [labelSize]byte

func (l label) origin() origin { return origin(binary.BigEndian.Uint16(l[:])) }

// The errors of a box that does not open.
var (
	ErrAltered    = errors.New("the box was altered")
	ErrUnknownKey = errors.New("the box's key is unknown")
)

// Key seals and opens boxes.
type Key struct {
	label  label
	secret []byte
}

// NewSecret returns the makings of a key.
func NewSecret() []byte {
	secret := make([]byte, secretSize)
	rand.Read(secret)
	return secret
}

func newKey(from origin, secret []byte) *Key {
	k := &Key{secret: secret}
	sum := sha256.Sum256(append([]byte("label"), secret...))
	binary.BigEndian.PutUint16(k.label[:], uint16(from))
	copy(k.label[2:], sum[:])
	return k
}

func (k *Key) cipher(salt []byte) (cipher.AEAD, error) {
	own, err := hkdf.Key(sha256.New, k.secret, salt, "shardmysql cursor", secretSize)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(own)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Seal returns a box that holds text. No two boxes are equal.
func (k *Key) Seal(text []byte) ([]byte, error) {
	size := minPadded
	for size <= len(text) {
		size *= 2
	}
	padded := make([]byte, size)
	padded[copy(padded, text)] = padMark

	salt := NewSecret()[:saltSize]
	aead, err := k.cipher(salt)
	if err != nil {
		return nil, err
	}
	return aead.Seal(slices.Concat(k.label[:], salt), nil, padded, k.label[:]), nil
}

func labelOf(box []byte) (label, error) {
	if len(box) < labelSize+saltSize {
		return label{}, ErrAltered
	}
	return label(box), nil
}

// open takes a box that has the key's label.
func (k *Key) open(box []byte) ([]byte, error) {
	aead, err := k.cipher(box[labelSize:][:saltSize])
	if err != nil {
		return nil, err
	}
	padded, err := aead.Open(nil, nil, box[labelSize+saltSize:], k.label[:])
	end := bytes.LastIndexByte(padded, padMark)
	if err != nil || end < 0 {
		return nil, ErrAltered
	}
	return padded[:end], nil
}

package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// Every list has these fields.
	listMetadataField = 1
	listItemsField    = 2

	// maxItemSize is far more than the API server allows an object. It keeps a corrupt length from using up our memory.
	maxItemSize = 64 << 20
	// listBufferSize is how much of a response is read at once.
	listBufferSize = 32 << 10
)

// errNotAList keeps an answer that is empty, or is something else, from being taken for a list of no objects.
var errNotAList = errors.New("the answer is not a list with a resourceVersion")

// decodeList decodes a response as it arrives, so that only one object is in memory, whatever the size
// of the page and of its objects. client-go would read all of it first.
func decodeList(body io.Reader, objects *objectDecoder, onObject func(client.Object)) (metav1.ListMeta, error) {
	list := &listDecoder{objects: objects, onObject: onObject}
	in := bufio.NewReaderSize(body, listBufferSize)
	start, err := in.Peek(len(protobufMagic))
	switch {
	case err != nil:
	case bytes.Equal(start, protobufMagic):
		err = list.readEnvelope(in)
	default:
		err = list.readJSON(json.NewDecoder(in))
	}
	if err == nil && list.metadata.ResourceVersion == "" {
		err = errNotAList
	}
	return list.metadata, err
}

type listDecoder struct {
	objects  *objectDecoder
	onObject func(client.Object)
	metadata metav1.ListMeta
	// field is used again for each item.
	field []byte
}

func (l *listDecoder) readEnvelope(in *bufio.Reader) error {
	if _, err := in.Discard(len(protobufMagic)); err != nil {
		return err
	}
	for {
		number, size, err := readFieldHeader(in)
		if err != nil {
			return err
		}
		if number == envelopeContentField {
			if err := l.readProtobuf(in, size); err != nil {
				return err
			}
			// Reading to the end lets the connection be used again.
			_, err = io.Copy(io.Discard, in)
			return err
		}
		if err := l.readField(in, size); err != nil {
			return err
		}
	}
}

// readProtobuf reads a list that takes that many bytes. A response that ends sooner is an error.
func (l *listDecoder) readProtobuf(in *bufio.Reader, listSize int) error {
	for listSize > 0 {
		number, size, err := readFieldHeader(in)
		if err != nil {
			return err
		}
		if err := l.readField(in, size); err != nil {
			return err
		}
		listSize -= protowire.SizeTag(number) + protowire.SizeBytes(size)
		switch number {
		case listMetadataField:
			err = l.metadata.Unmarshal(l.field)
		case listItemsField:
			err = l.passOn(l.objects.fromProtobuf(l.field))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readFieldHeader reads the number and the size of a field. Every field of a list and of its envelope has a size.
func readFieldHeader(in io.ByteReader) (protowire.Number, int, error) {
	tag, err := binary.ReadUvarint(in)
	if err != nil {
		return 0, 0, err
	}
	size, err := binary.ReadUvarint(in)
	if err != nil {
		return 0, 0, err
	}
	number, wireType := protowire.DecodeTag(tag)
	if wireType != protowire.BytesType || size > math.MaxInt {
		return 0, 0, errNotAList
	}
	return number, int(size), nil
}

func (l *listDecoder) readField(in io.Reader, size int) error {
	if size > maxItemSize {
		return fmt.Errorf("an object of %d bytes is too large", size)
	}
	l.field = slices.Grow(l.field[:0], size)[:size]
	_, err := io.ReadFull(in, l.field)
	return err
}

func (l *listDecoder) passOn(object client.Object, err error) error {
	if err == nil {
		l.onObject(object)
	}
	return err
}

func (l *listDecoder) readJSON(in *json.Decoder) error {
	return readJSONMembers(in, '{', func() error {
		key, err := in.Token()
		switch {
		case err != nil:
			return err
		case key == "metadata":
			return in.Decode(&l.metadata)
		case key == "items":
			return readJSONMembers(in, '[', func() error { return l.readJSONItem(in) })
		}
		return in.Decode(new(json.RawMessage))
	})
}

func (l *listDecoder) readJSONItem(in *json.Decoder) error {
	if err := in.Decode((*json.RawMessage)(&l.field)); err != nil {
		return err
	}
	return l.passOn(l.objects.fromJSON(l.field))
}

// readJSONMembers calls readMember for each member of an object or an array. A null has none.
func readJSONMembers(in *json.Decoder, opening json.Delim, readMember func() error) error {
	first, err := in.Token()
	if err != nil || first == nil {
		return err
	}
	if first != opening {
		return errNotAList
	}
	for in.More() {
		if err := readMember(); err != nil {
			return err
		}
	}
	_, err = in.Token()
	return err
}

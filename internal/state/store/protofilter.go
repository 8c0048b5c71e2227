package store

import (
	"google.golang.org/protobuf/encoding/protowire"
)

// protoFilter says which fields of an encoded protobuf message to keep.
type protoFilter struct {
	fields fieldFilters
	// keepOthers keeps the fields that are not listed.
	keepOthers bool
	// keepsItem is set for the items of a list or a map, and says which of them to keep.
	keepsItem func(item []byte) bool
}

// fieldFilters has the filter for each field, by number.
type fieldFilters map[protowire.Number]*protoFilter

// whole stands for a field that is kept as it is.
var whole *protoFilter

// dropped stands for a field that is left out.
var dropped = &protoFilter{}

// keepOnly drops the fields that are not listed.
func keepOnly(fields fieldFilters) *protoFilter { return &protoFilter{fields: fields} }

// keepAll keeps every field, and filters the insides of those that are listed.
func keepAll(fields fieldFilters) *protoFilter { return &protoFilter{fields: fields, keepOthers: true} }

// keepEntries keeps the entries of a map whose keys pass a test. A condition's type counts as its key.
func keepEntries(keepsKey func([]byte) bool) *protoFilter {
	const keyField = 1
	return keepAll(nil).where(func(entry []byte) bool { return keepsKey(bytesField(entry, keyField)) })
}

// where gives a filter that also drops the items which fail a test.
func (f protoFilter) where(keepsItem func([]byte) bool) *protoFilter {
	f.keepsItem = keepsItem
	return &f
}

// drops reports whether a nested message is left out altogether.
func (f *protoFilter) drops(message []byte) bool {
	return f == dropped || f.keepsItem != nil && !f.keepsItem(message)
}

// bytesField gives the content of a string or of a nested message, or nil if the message has none.
func bytesField(message []byte, wanted protowire.Number) []byte {
	for len(message) > 0 {
		number, wireType, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == wanted && wireType == protowire.BytesType {
			content, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			return content
		}
		message = message[size:]
	}
	return nil
}

// appendFiltered appends the fields of a message that the filter keeps to out.
func (f *protoFilter) appendFiltered(out, message []byte) ([]byte, error) {
	for len(message) > 0 {
		number, wireType, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		field := message[:size]
		message = message[size:]

		inner, listed := f.fields[number]
		switch {
		case inner != whole && wireType == protowire.BytesType:
			body, _ := protowire.ConsumeBytes(field[protowire.SizeTag(number):])
			if inner.drops(body) {
				continue
			}
			out = protowire.AppendTag(out, number, wireType)
			var err error
			out, err = inner.appendWithLength(out, body)
			if err != nil {
				return nil, err
			}
		case listed || f.keepOthers:
			out = append(out, field...)
		}
	}
	return out, nil
}

// appendWithLength appends a nested message. Its length comes first, but is known only once it has been
// filtered. So room is left for a varint of fixed width, which is filled in afterwards.
func (f *protoFilter) appendWithLength(out, message []byte) ([]byte, error) {
	lengthAt := len(out)
	out = append(out, make([]byte, paddedVarintSize)...)
	bodyAt := len(out)
	out, err := f.appendFiltered(out, message)
	if err != nil {
		return nil, err
	}
	putPaddedVarint(out[lengthAt:bodyAt], len(out)-bodyAt)
	return out, nil
}

// paddedVarintSize bytes hold a length of up to 256 MiB, far more than the API server allows an object.
const paddedVarintSize = 4

// putPaddedVarint fills into with a varint: seven bits to a byte, with the top bit set on all but the last.
func putPaddedVarint(into []byte, value int) {
	last := len(into) - 1
	for i := range last {
		into[i] = byte(value) | 0x80
		value >>= 7
	}
	into[last] = byte(value)
}

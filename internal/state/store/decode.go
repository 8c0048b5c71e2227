package store

import (
	"bytes"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	jsonserializer "k8s.io/apimachinery/pkg/runtime/serializer/json"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The API server sends protobuf as protobufMagic and then a runtime.Unknown, which has these fields.
const (
	envelopeTypeField    = 1
	envelopeContentField = 2
	// typeKindField is the kind within the envelope's type.
	typeKindField = 2
)

var protobufMagic = []byte("k8s\x00")

// protobufObject is an object of a built-in kind.
type protobufObject interface {
	client.Object
	Unmarshal([]byte) error
}

// objectDecoder decodes what a snapshot reads of the objects of one list or watch.
type objectDecoder struct {
	apiResource
	// filtered is used again for each object, since decoding copies what it keeps.
	filtered []byte
}

func newObjectDecoder(resource apiResource) *objectDecoder {
	return &objectDecoder{apiResource: resource}
}

func (d *objectDecoder) fromProtobuf(message []byte) (client.Object, error) {
	if d.filter == nil {
		return nil, fmt.Errorf("the API server has sent %s objects as protobuf, and not as JSON", d.kind)
	}
	var err error
	d.filtered, err = d.filter.appendFiltered(d.filtered[:0], message)
	if err != nil {
		return nil, err
	}
	object := d.newObject().(protobufObject)
	return object, object.Unmarshal(d.filtered)
}

func (d *objectDecoder) fromJSON(text []byte) (client.Object, error) {
	object := d.newObject()
	if err := utiljson.Unmarshal(text, object); err != nil {
		return nil, err
	}
	if d.filter == nil {
		trimCustomObject(object)
	}
	return object, nil
}

// eventNegotiator has client-go decode the objects of a watch with an objectDecoder.
type eventNegotiator struct {
	runtime.ClientNegotiator
	kind    string
	objects *objectDecoder
}

func (n eventNegotiator) StreamDecoder(contentType string, params map[string]string) (runtime.Decoder, runtime.Serializer, runtime.Framer, error) {
	others, events, framer, err := n.ClientNegotiator.StreamDecoder(contentType, params)
	if contentType == runtime.ContentTypeProtobuf {
		events = protobufEvents{events}
	}
	return eventDecoder{kind: n.kind, objects: n.objects, others: others}, events, framer, err
}

// protobufEvents decodes a WatchEvent without copying its object, which would be a fifth of all that an event
// allocates. client-go has the object decoded before it reads the next event into the same buffer.
type protobufEvents struct{ runtime.Serializer }

func (s protobufEvents) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	const typeField, objectField, rawField = 1, 2, 1
	event, isEvent := into.(*metav1.WatchEvent)
	if !isEvent {
		return s.Serializer.Decode(data, defaults, into)
	}
	event.Type = string(bytesField(data, typeField))
	event.Object.Raw = bytesField(bytesField(data, objectField), rawField)
	return event, nil, nil
}

// eventDecoder decodes the object in an event.
type eventDecoder struct {
	kind    string
	objects *objectDecoder
	// others is for the Status that an error has in the object's place.
	others runtime.Decoder
}

func (d eventDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if envelope, isProtobuf := bytes.CutPrefix(data, protobufMagic); isProtobuf {
		if kind := bytesField(bytesField(envelope, envelopeTypeField), typeKindField); string(kind) == d.kind {
			object, err := d.objects.fromProtobuf(bytesField(envelope, envelopeContentField))
			return object, nil, err
		}
	} else if kind, err := jsonserializer.DefaultMetaFactory.Interpret(data); err == nil && kind.Kind == d.kind {
		object, err := d.objects.fromJSON(data)
		return object, nil, err
	}
	return d.others.Decode(data, defaults, into)
}

package store

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// encodedLists gives a page of two pods as each content type.
func encodedLists(t *testing.T, annotation string) map[string][]byte {
	list := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "next"}}
	for _, name := range []string{"a", "b"} {
		list.Items = append(list.Items, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"note": annotation}}})
	}
	text, err := json.Marshal(list)
	if err != nil {
		t.Fatal(err)
	}
	envelope := &runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Raw: marshal(t, list)}
	return map[string][]byte{"JSON": text, "protobuf": slices.Concat(protobufMagic, marshal(t, envelope))}
}

func decodePods(body io.Reader, onObject func(client.Object)) (metav1.ListMeta, error) {
	return decodeList(body, newObjectDecoder(resourceNamed("Pod")), onObject)
}

func TestAnObjectIsHandedOverBeforeTheNextIsRead(t *testing.T) {
	for format, data := range encodedLists(t, strings.Repeat("x", 1<<20)) {
		body := bytes.NewReader(data)
		var names []string
		page, err := decodePods(body, func(object client.Object) {
			if len(names) == 0 && body.Len() == 0 {
				t.Errorf("%s: all of the page was read first", format)
			}
			names = append(names, object.GetName())
		})
		if err != nil || !slices.Equal(names, []string{"a", "b"}) || page.ResourceVersion != "7" || page.Continue != "next" {
			t.Errorf("%s: got %v, %+v, %v", format, names, page, err)
		}
	}
}

// A page that was taken for whole would have the objects that it lacks removed from the snapshot.
func TestAPageThatIsCutShortIsAnError(t *testing.T) {
	for format, data := range encodedLists(t, "text") {
		for size := range len(data) {
			count := 0
			_, err := decodePods(bytes.NewReader(data[:size]), func(client.Object) { count++ })
			if err == nil && count < 2 {
				t.Errorf("%s: %d of its %d bytes were taken for a page of %d pods", format, size, len(data), count)
			}
		}
	}
}

func TestAnAnswerThatIsNoListIsAnError(t *testing.T) {
	for _, answer := range []string{"null", "{  }", "[1, 2]", "<html>", `{"kind": "Status", "metadata": {}}`, "k8s\x00\x12\x00", "k8s\x00\x0a\xff\xff\xff\xff\x7f"} {
		if _, err := decodePods(strings.NewReader(answer), func(client.Object) {}); err == nil {
			t.Errorf("%q was taken for a list", answer)
		}
	}
}

func TestCustomObjectsAreTrimmedUnlessTheyAreWrittenBack(t *testing.T) {
	const text = `{"metadata": {"annotations": {"ebbtide.dev/a": "", "example.com/b": ""}, "managedFields": [{}]}}`
	for kind, want := range map[string]int{"PodCleanupPolicy": 1, "Ledger": 3} {
		object, err := newObjectDecoder(resourceNamed(kind)).fromJSON([]byte(text))
		if err != nil || len(object.GetAnnotations())+len(object.GetManagedFields()) != want {
			t.Errorf("%s: got %+v, %v", kind, object, err)
		}
	}
}

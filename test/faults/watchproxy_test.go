package faults_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"net/http"
	"path"
	"sync"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

// watchProxy puts faults into watches, including those that are open already, and counts the lists that fill the cache.
type watchProxy struct {
	*cluster.Proxy
	mu sync.Mutex
	// faults, lists and cuts are by resource.
	faults map[string]watchFault
	lists  map[string]int
	cuts   map[string][]context.CancelFunc
}

type watchFault struct {
	// refuse answers each watch with an error.
	refuse bool
	// silent passes nothing on, not even the end of the watch.
	silent bool
	// drop loses the events that have this text, and passes on the others.
	drop string
}

func startWatchProxy(e *harness.Env) *watchProxy {
	e.T.Helper()
	proxy, err := e.StartProxy()
	e.Must(err)
	p := &watchProxy{Proxy: proxy, faults: map[string]watchFault{}, lists: map[string]int{}, cuts: map[string][]context.CancelFunc{}}
	proxy.Intercept(p.serve)
	return p
}

func (p *watchProxy) set(resource string, fault watchFault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults[resource] = fault
	if fault.refuse {
		for _, cut := range p.cuts[resource] {
			cut()
		}
	}
}

func (p *watchProxy) faultOf(resource string) watchFault {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.faults[resource]
}

func (p *watchProxy) listsOf(resource string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lists[resource]
}

func (p *watchProxy) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	resource := path.Base(r.URL.Path)
	ctx, cut := context.WithCancel(r.Context())
	defer cut()
	isWatch := r.URL.Query().Get("watch") == "true"
	p.mu.Lock()
	if isWatch {
		p.cuts[resource] = append(p.cuts[resource], cut)
	} else if beginsAList(r) {
		p.lists[resource]++
	}
	p.mu.Unlock()

	switch {
	case !isWatch:
		next.ServeHTTP(w, r)
	case p.faultOf(resource).refuse:
		http.Error(w, "the proxy refuses this watch", http.StatusInternalServerError)
	default:
		next.ServeHTTP(&faultyStream{ResponseWriter: w, proxy: p, resource: resource}, r.WithContext(ctx))
		if p.faultOf(resource).silent {
			<-ctx.Done()
		}
	}
}

// fillsTheCache tells the pages of a whole list from the controller's other reads, by their size.
func fillsTheCache(r *http.Request) bool { return r.URL.Query().Get("limit") == "500" }

func beginsAList(r *http.Request) bool { return fillsTheCache(r) && !r.URL.Query().Has("continue") }

type faultyStream struct {
	http.ResponseWriter
	proxy    *watchProxy
	resource string
	// pending is the start of an event whose rest has not come yet.
	pending []byte
}

// Unwrap lets the proxy flush each event.
func (s *faultyStream) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s *faultyStream) Write(data []byte) (int, error) {
	fault := s.proxy.faultOf(s.resource)
	s.pending = append(s.pending, data...)
	for size := s.sizeOfNextEvent(); size > 0; size = s.sizeOfNextEvent() {
		event := s.pending[:size]
		s.pending = s.pending[size:]
		if fault.silent || fault.drop != "" && bytes.Contains(event, []byte(fault.drop)) {
			continue
		}
		if _, err := s.ResponseWriter.Write(event); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// sizeOfNextEvent gives zero until all of the event has come. JSON has an event to a line, and protobuf has its length first.
func (s *faultyStream) sizeOfNextEvent() int {
	const lengthSize = 4
	if bytes.HasPrefix(s.pending, []byte("{")) {
		return bytes.IndexByte(s.pending, '\n') + 1
	}
	if len(s.pending) < lengthSize {
		return 0
	}
	if size := lengthSize + int(binary.BigEndian.Uint32(s.pending)); size <= len(s.pending) {
		return size
	}
	return 0
}

package store

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func TestAWatchLingersAfterAWaitButNotOnABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const quiet = time.Second
		backlog := bytes.Repeat([]byte("event "), 1000)
		stream, server := io.Pipe()
		go func() {
			time.Sleep(quiet)
			_, err := server.Write(backlog)
			server.CloseWithError(err)
		}()

		began := time.Now()
		got, err := io.ReadAll(iotest.OneByteReader(lingeringBody{stream}))
		if err != nil || !bytes.Equal(got, backlog) {
			t.Fatalf("read %d of %d bytes: %v", len(got), len(backlog), err)
		}
		if lingered := time.Since(began) - quiet; lingered != lingerTime {
			t.Errorf("it lingered for %s of the bubble's time", lingered)
		}
	})
}

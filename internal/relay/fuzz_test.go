package relay

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"testing/iotest"

	"github.com/hashicorp/yamux"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/relay/protocol"
)

// A pipe gives its frames' bytes and no others, and ends cleanly only at an empty last frame.
func FuzzFrames(f *testing.F) {
	for _, seed := range []string{"", "\x00\x00\x00\x02hi\x00\x00\x00\x00\x80\x00\x00\x00more", "\x80\x00\x00\x04lost", "\x00\x00\x00\x09cut", "\xff\xff\xff\xff"} {
		f.Add([]byte(seed))
	}
	near, far := net.Pipe()
	defer far.Close()
	session, err := yamux.Client(near, nil)
	require.NoError(f, err)
	defer session.Close()

	f.Fuzz(func(t *testing.T, stream []byte) {
		var want []byte
		clean := false
		for rest := stream; len(rest) >= protocol.FrameHeader; {
			size, body := binary.BigEndian.Uint32(rest), rest[protocol.FrameHeader:]
			if size >= protocol.FrameLast {
				clean = size == protocol.FrameLast
				break
			}
			n := min(int(size), len(body))
			want, rest = append(want, body[:n]...), body[n:]
		}
		got, err := io.ReadAll(&pipe{client: &Client{session: session}, frames: bufio.NewReaderSize(iotest.OneByteReader(bytes.NewReader(stream)), pipeBuffer)})
		require.Equal(t, string(want), string(got))
		require.Equal(t, clean, err == nil, "%v", err)
	})
}

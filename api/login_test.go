package api

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
	"github.com/aloft-run/aloft/internal/prompt"
)

func TestOnlyAClientThatAsksIsToldOfQuestions(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	for query, want := range map[string]string{
		"":                "Name: Code: ",
		"&questions=true": `Name: <{"echo":true}>Code: <{"echo":false}>`,
	} {
		r, session := l.newRequest("bob", domain.RequestLogin), make(chan string, 1)
		t.Cleanup(l.Prompts.Attend(r.ID))
		go func() {
			terminal, err := l.Prompts.(*prompt.Desk).Open(t.Context(), r, func(id string) { session <- id })
			if err != nil {
				return
			}
			defer terminal.Close()
			for _, question := range []string{"Name: ", "Code: "} { // a failure shows in what the client got
				_, _ = io.WriteString(terminal, question)
				_ = terminal.(interface{ Asked(echo bool) error }).Asked(question == "Name: ")
			}
		}()
		ws, resp, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(l.url, "http")+"/ssh-interactive-auth?session_id="+<-session+query,
			http.Header{"Authorization": {"Bearer bob"}})
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		var got strings.Builder
		for kind, data, err := ws.ReadMessage(); err == nil; kind, data, err = ws.ReadMessage() {
			if kind == websocket.TextMessage {
				data = []byte("<" + strings.TrimSpace(string(data)) + ">")
			}
			got.Write(data)
		}
		require.NoError(t, ws.Close())
		require.Equal(t, want, got.String())
	}
}

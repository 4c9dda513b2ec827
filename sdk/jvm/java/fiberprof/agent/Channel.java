package fiberprof.agent;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;

/** The socket to one fiberprof. A message is a line of words with tabs between them. */
final class Channel implements AutoCloseable {
  static final int BROKEN = -2;
  private static final int WORD_CHARS_MAX = 300;
  private static final int UNSENT_CHARS_MAX = 16 << 10;

  private final int fd;
  private final BufferedReader in;
  private final StringBuilder unsent = new StringBuilder();

  Channel(int fd) {
    this.fd = fd;
    InputStream bytes =
        new InputStream() {
          @Override
          public int read() {
            byte[] one = new byte[1];
            return read(one, 0, 1) < 0 ? -1 : one[0] & 0xff;
          }

          @Override
          public int read(byte[] out, int start, int size) {
            return readSome(fd, out, start, size);
          }
        };
    in = new BufferedReader(new InputStreamReader(bytes, UTF_8));
  }

  /** Sends what is unsent, and waits for a message. Null once fiberprof has gone. */
  String[] read() throws IOException {
    flush();
    String line = in.readLine();
    return line == null ? null : line.split("\t", -1);
  }

  /** A null word is an empty one. */
  void write(Object... words) throws IOException {
    for (Object word : words) {
      String text = word == null ? "" : word.toString();
      for (int i = 0; i < Math.min(text.length(), WORD_CHARS_MAX); i++) {
        unsent.append(text.charAt(i) < ' ' ? ' ' : text.charAt(i));
      }
      unsent.append('\t');
    }
    unsent.setCharAt(unsent.length() - 1, '\n');
    if (unsent.length() > UNSENT_CHARS_MAX) {
      flush();
    }
  }

  private void flush() throws IOException {
    byte[] bytes = unsent.toString().getBytes(UTF_8);
    unsent.setLength(0);
    for (int sent = 0; sent < bytes.length; ) {
      int count = writeSome(fd, bytes, sent, bytes.length - sent);
      if (count < 0) {
        throw new IOException("fiberprof has gone");
      }
      sent += count;
    }
  }

  @Override
  public void close() {
    closeSocket(fd);
  }

  /** The socket through which each fiberprof sends one of its own, or -1. */
  static native int openEndpoint();

  /** The next such socket; -1 if none came in time, or BROKEN. */
  static native int receive(int endpoint, int timeoutMillis);

  static native void closeSocket(int fd);

  private static native int readSome(int fd, byte[] out, int start, int size);

  private static native int writeSome(int fd, byte[] in, int start, int size);
}

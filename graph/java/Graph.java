// From `hetc graph-java`. It needs Java 17 or later, and the hetc command.
package hetc.graph;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntToLongFunction;

/**
 * A graph in a program's own arrays, on which it runs apps: {@code new Graph(from, to).run("bfs", Map.of("source", 1))}.
 * Ids are unsigned. The arrays are read at each run.
 */
public final class Graph {
    private static final String VERSION = "hetc-table 1";

    /** Each column's words, under its kind and name. */
    private record Table(int rows, Map<String, IntToLongFunction> columns) {
        Table(int rows) {
            this(rows, new LinkedHashMap<>());
        }

        void put(String kind, String name, int length, IntToLongFunction words) {
            if (length != rows) {
                throw new IllegalArgumentException("`" + name + "` has " + length + " elements, expected " + rows);
            } else if (name.chars().anyMatch(Character::isISOControl)) {
                throw new IllegalArgumentException("a field's name has a control character");
            }
            columns.keySet().removeIf(key -> key.substring(2).equals(name));
            columns.put(kind + ":" + name, words);
        }

        void put(String name, long[] values) {
            put("i", name, values.length, row -> values[row]);
        }

        void put(String name, double[] values) {
            put("f", name, values.length, row -> Double.doubleToRawLongBits(values[row]));
        }

        void write(Path path) throws IOException {
            try (var out = new DataOutputStream(new BufferedOutputStream(Files.newOutputStream(path)))) {
                out.write((VERSION + "\t" + String.join("\t", columns.keySet()) + "\n").getBytes(UTF_8));
                var words = List.copyOf(columns.values());
                for (int row = 0; row < rows; row++) {
                    for (var column : words) {
                        out.writeLong(Long.reverseBytes(column.applyAsLong(row)));
                    }
                }
            }
        }
    }

    /** Why a run failed. */
    public static final class Failure extends RuntimeException {
        private static final long serialVersionUID = 1;
        private final int status;

        private Failure(int status, String message) {
            super(message);
            this.status = status;
        }

        /** hetc's exit status: 1 for a compile error, 2 bad input, 3 a run-time error, 4 the device. */
        public int status() {
            return status;
        }
    }

    /** A value for each vertex, in ascending order of ids. */
    public static final class Result {
        private final List<String> heading;
        private final long[][] columns;

        private Result(Path path) throws IOException {
            try (var in = new DataInputStream(new BufferedInputStream(Files.newInputStream(path)))) {
                var line = new ByteArrayOutputStream();
                for (int next = in.readByte(); next != '\n'; next = in.readByte()) {
                    line.write(next);
                }
                heading = List.of(line.toString(UTF_8).substring(VERSION.length() + 1).split("\t"));
                int rows = Math.toIntExact((Files.size(path) - line.size() - 1) / 8 / heading.size());
                columns = new long[heading.size()][rows];
                for (int row = 0; row < rows; row++) {
                    for (long[] column : columns) {
                        column[row] = Long.reverseBytes(in.readLong());
                    }
                }
            }
        }

        public long[] ids() {
            return columns[0].clone();
        }

        /** The values, if they are integers. A {@code bool} is 0 or 1. */
        public long[] longs() {
            return longs("");
        }

        /** The values, if they are floats. */
        public double[] doubles() {
            return doubles("");
        }

        /** One field of a struct, as in {@code "hops"} or {@code "place.x"}. */
        public long[] longs(String field) {
            return column("iu", field).clone();
        }

        /** One field of a struct. */
        public double[] doubles(String field) {
            return Arrays.stream(column("f", field)).mapToDouble(Double::longBitsToDouble).toArray();
        }

        private long[] column(String kinds, String field) {
            var found = new ArrayList<String>();
            for (int index = 1; index < heading.size(); index++) {
                String kind = heading.get(index).substring(0, 1), name = heading.get(index).substring(2);
                if (kinds.contains(kind) && name.equals(field)) {
                    return columns[index];
                }
                found.add((kind.equals("f") ? "doubles(" : "longs(") + (name.isEmpty() ? "" : '"' + name + '"') + ")");
            }
            throw new IllegalArgumentException("the result has only " + String.join(", ", found));
        }
    }

    private final Table edges;
    private Table vertices;
    private boolean directed;
    private String device = "auto";
    private String command = "hetc";

    /** Edge {@code i} joins {@code sources[i]} and {@code targets[i]}. */
    public Graph(long[] sources, long[] targets) {
        edges = new Table(sources.length);
        edges.put("u", "source", sources.length, row -> sources[row]);
        edges.put("u", "target", targets.length, row -> targets[row]);
    }

    /** A negative id is refused when an app runs. */
    public Graph(int[] sources, int[] targets) {
        edges = new Table(sources.length);
        edges.put("i", "source", sources.length, row -> sources[row]);
        edges.put("i", "target", targets.length, row -> targets[row]);
    }

    /** Makes each edge lead only from its source to its target. */
    public Graph directed() {
        directed = true;
        return this;
    }

    /** One for each edge. Without them, each is 1. */
    public Graph weights(double[] weights) {
        return edgeData("weight", weights);
    }

    /** One field of the app's struct for edges. */
    public Graph edgeData(String field, double[] values) {
        edges.put(field, values);
        return this;
    }

    /** One field of the app's struct for edges. */
    public Graph edgeData(String field, long[] values) {
        edges.put(field, values);
        return this;
    }

    /** Adds vertices that may have no edge, and drops any earlier data for vertices. */
    public Graph vertices(long[] ids) {
        vertices = new Table(ids.length);
        vertices.put("u", "id", ids.length, row -> ids[row]);
        return this;
    }

    /** One field of the app's {@code data}, in the order of {@link #vertices}. A scalar's name is {@code "data"}. */
    public Graph vertexData(String field, double[] values) {
        listedVertices().put(field, values);
        return this;
    }

    /** As for floats. */
    public Graph vertexData(String field, long[] values) {
        listedVertices().put(field, values);
        return this;
    }

    /** What {@code --device} takes. */
    public Graph device(String name) {
        device = name;
        return this;
    }

    /** The hetc command, if it is not on {@code PATH}. */
    public Graph hetc(Path executable) {
        command = executable.toAbsolutePath().toString();
        return this;
    }

    /**
     * Runs a built-in app or a {@code .het} file. A setting is a number, a boolean, a list of those, or text as on the
     * command line. Give an id of 2^63 or more through {@link Long#toUnsignedString(long)}.
     *
     * @throws Failure with hetc's message
     */
    public Result run(String app, Map<String, ?> settings) throws IOException, InterruptedException {
        Path folder = Files.createTempDirectory("hetc-");
        Path edgeFile = folder.resolve("edges"), vertexFile = folder.resolve("vertices");
        Path out = folder.resolve("out"), log = folder.resolve("log");
        Process process = null;
        try {
            var words = new ArrayList<>(List.of(command, "graph", "--table", "--device=" + device, "--out=" + out));
            edges.write(edgeFile);
            words.add("--edges=" + edgeFile);
            if (vertices != null) {
                vertices.write(vertexFile);
                words.add("--vertices=" + vertexFile);
            }
            words.addAll(directed ? List.of("--directed", "--", app) : List.of("--", app));
            settings.forEach((name, value) -> words.add(name + "=" + value));
            process = new ProcessBuilder(words).redirectErrorStream(true).redirectOutput(log.toFile()).start();
            int status = process.waitFor();
            String message = new String(Files.readAllBytes(log), UTF_8).replace(folder + "/", "");
            if (status != 0) {
                throw new Failure(status, message.strip().replaceFirst("^error: ", ""));
            }
            System.err.print(message);
            return new Result(out);
        } finally {
            if (process != null) {
                process.destroy();
            }
            for (Path path : List.of(edgeFile, vertexFile, out, log, folder)) {
                Files.deleteIfExists(path);
            }
        }
    }

    /** Runs an app that has no settings. */
    public Result run(String app) throws IOException, InterruptedException {
        return run(app, Map.of());
    }

    private Table listedVertices() {
        if (vertices == null) {
            throw new IllegalStateException("give the vertices before their data");
        }
        return vertices;
    }
}

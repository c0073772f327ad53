import hetc.graph.Graph;
import java.util.Arrays;
import java.util.Map;

public class FromJava {
    public static void main(String[] arguments) throws Exception {
        var graph = new Graph(new int[] {1, 2, 1}, new int[] {2, 3, 3}).device("ref");
        var paths = graph.weights(new double[] {0.5, 1, 9}).vertices(new long[] {4}).run("sssp", Map.of("source", 1));
        System.out.println(Arrays.toString(paths.ids()) + Arrays.toString(paths.doubles()));
        System.out.println(Arrays.toString(graph.run("wcc").longs()));

        var routes = new Graph(new long[] {7, 8}, new long[] {8, 9})
                .directed()
                .edgeData("minutes", new double[] {1.5, 1})
                .edgeData("lanes", new long[] {2, 0})
                .vertices(new long[] {7, 8, 9})
                .vertexData("delay", new double[] {2, 0, 0})
                .vertexData("is_depot", new long[] {1, 0, 0})
                .device("ref")
                .run("apps/depots.het", Map.of("least_lanes", 1));
        System.out.println(Arrays.toString(routes.doubles("minutes")) + Arrays.toString(routes.longs("depot")));

        try {
            graph.run("bfs", Map.of("source", 5));
        } catch (Graph.Failure failure) {
            System.out.println(failure.status() + ": " + failure.getMessage());
        }
        try {
            routes.doubles();
        } catch (IllegalArgumentException error) {
            System.out.println(error.getMessage());
        }
    }
}

"""What NetworkX, pandas and NumPy save of a graph reads as that graph."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal

EDGES = [(3, 1, 2.5), (1, 2, 0.125), (2, 3, 4.0), (3, 4, 1.0), (4, 1, 1.75), (2, 4, 3.0)]


@pytest.fixture(params=["numbers", "names"])
def graph(request):
    graph = nx.DiGraph()
    graph.add_weighted_edges_from(EDGES)
    return graph if request.param == "numbers" else nx.relabel_nodes(graph, "vertex_{}".format)


def assert_reads_as(marlin, arguments, graph, weight="weight"):
    wanted = nx.to_numpy_array(graph, sorted(graph), weight=weight)
    assert_array_equal(marlin.matrix(f"adjacency(read_graph({arguments}))"), wanted)


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_networkx_edge_lists(marlin, graph, delimiter):
    nx.write_weighted_edgelist(graph, "in.edgelist", delimiter=delimiter)
    assert_reads_as(marlin, '"in.edgelist"', graph)
    first, second, third, *_ = (attributes for *_, attributes in graph.edges(data=True))
    first.clear()
    second.update(note="it's 'weight': 9, {or} so", more={"weight": 7}, weight=np.float64(second.pop("weight")))
    third.update(tags=[1, 2])
    nx.set_edge_attributes(graph, 6, "toll")
    del first["toll"]
    nx.write_edgelist(graph, "in.edgelist", delimiter=delimiter)
    assert_reads_as(marlin, '"in.edgelist"', graph)
    assert_reads_as(marlin, '"in.edgelist", weighted = false', graph, None)
    first["toll"] = 2
    nx.write_edgelist(graph, "in.edgelist", delimiter=delimiter)
    assert_reads_as(marlin, '"in.edgelist", columns = (0, 1, "toll")', graph, "toll")


@pytest.mark.parametrize("save", [nx.write_adjlist, nx.write_multiline_adjlist])
def test_adjacency_lists_are_refused(marlin, graph, save):
    save(graph, "in.txt")
    assert "adjacency list" in marlin.refusal('read_graph("in.txt", weighted = false)')


def test_a_matrix_is_not_taken_for_edges(marlin, graph):
    nx.to_pandas_adjacency(graph).to_csv("in.csv")
    assert "graph(read(path))" in marlin.refusal('read_graph("in.csv")')


@pytest.mark.parametrize("options", [{}, {"index": False}, {"sep": "\t"}, {"sep": ";", "decimal": ","}])
def test_frames_of_edges(marlin, graph, options):
    frame = nx.to_pandas_edgelist(graph)
    for saved in [frame, frame[["weight", "target", "source"]], frame.set_axis(["a", "b", "cost"], axis=1)]:
        saved.to_csv("in.csv", **options)
        assert_reads_as(marlin, '"in.csv"', graph)
    for name, column in [("timestamp", 17), ("start_time", 1_700_000_000), ("key", 0), ("kind", "road")]:
        frame[["source", "target"]].assign(**{name: column}).to_csv("in.csv", **options)
        assert_reads_as(marlin, '"in.csv"', graph, None)
    frame.set_axis(["b", "c", "d"], axis=1).assign(a=5)[list("adbc")].to_csv("in.csv", **options)
    assert_reads_as(marlin, '"in.csv", columns = ("b", "c", "d")', graph)


def test_frames_without_names_and_of_vertices(marlin, graph):
    frame = nx.to_pandas_edgelist(graph).set_axis(range(3), axis=1)
    frame.to_csv("in.csv")
    frame[0].drop_duplicates().to_csv("vertices.csv")
    assert_reads_as(marlin, '"in.csv", vertices = "vertices.csv"', graph)
    frame.to_csv("in.csv", index=False)
    assert "header = true" in marlin.refusal('read_graph("in.csv")')

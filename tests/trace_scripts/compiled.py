import torch

torch.manual_seed(0)
graphs = []


def backend(graph, inputs):
    graphs.append(graph)
    return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)


model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)


@torch.compile(backend=backend, fullgraph=True)
def predict(x):
    return model(x).exp()


@torch.compile(backend=backend)
def train(x):
    optimizer.zero_grad()
    loss = predict(x).mean()
    loss.backward()  # first read
    optimizer.step()
    return loss


for scale in (1, 1, 1e4):
    print(train(torch.randn(4, 4) * scale).item().hex())
print(len(graphs), "graphs")

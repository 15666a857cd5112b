import torch


def unsafe_index_of_a_gather(x: torch.Tensor):
    def forward(tokens: torch.Tensor):
        order = tokens.sum(1).argsort(stable=True)
        return tokens.gather(0, order.unsqueeze(1).repeat(1, 5))

    return forward(x)


def unsafe_operand_that_is_broadcast(x: torch.Tensor):
    scaled = x
    for _ in range(20):
        scaled = x * x.sum(1).unsqueeze(1).repeat(1, 5)
    return scaled


def keep_tensor_that_is_edited_afterwards(x: torch.Tensor):
    def forward(tokens: torch.Tensor):
        sums = tokens.detach().sum(1)
        scaled = tokens * sums.unsqueeze(1).repeat(1, 5)
        sums += 1
        return scaled

    return forward(x)


def keep_operand_that_decides_the_order_for_a_view(x: torch.Tensor):
    def forward(tokens: torch.Tensor):
        turned = tokens.t()
        scaled = turned.sum(1).unsqueeze(1).repeat(1, turned.size(1)) * turned
        return scaled.view(-1)

    return forward(x)


def keep_view_of_a_product_with_an_argument():
    class Scale(torch.nn.Module):
        def forward(self, gains, x):
            return (gains.view(1, -1).repeat(3, 1) * x).view(-1)

    return [*map(Scale(), [torch.randn(4)], [torch.randn(4, 3).t()])]

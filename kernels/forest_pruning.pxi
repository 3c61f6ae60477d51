# Weakest-link pruning (Breiman et al., Classification and Regression Trees, chapter 3).

cdef struct Branch:
    double cost, leaves  # of the leaves below the node
    double price  # the rise in cost for each leaf that cutting here saves
    double least_price  # at the node or below it


cdef inline void update(
    Branch* branches, Py_ssize_t node, Py_ssize_t left, Py_ssize_t right, double cost
) noexcept nogil:
    cdef Branch* branch = &branches[node]
    if left < 0:
        branch[0] = Branch(cost, 1, INFINITY, INFINITY)
        return
    branch.cost = branches[left].cost + branches[right].cost
    branch.leaves = branches[left].leaves + branches[right].leaves
    branch.price = (cost - branch.cost) / (branch.leaves - 1)
    branch.least_price = min(branch.price, branches[left].least_price, branches[right].least_price)


def cut_weakest_links(const int64_t[:, ::1] children, const double[::1] costs, double limit):
    """Cut while the price is at most `limit`. Parents come before their children.

    Returns which nodes are kept, which are cut, and each step's price and total cost.
    """
    cdef Py_ssize_t node, depth, i, n_steps = 1, count = costs.shape[0]
    results = np.ones(count, np.uint8), np.zeros(count, np.uint8), np.zeros((2, count))
    cdef uint8_t[::1] kept = results[0], cut = results[1]
    cdef double[:, ::1] steps = results[2], memory = np.empty((count, 4))
    cdef int64_t[::1] path = np.empty(count, np.int64)
    cdef Branch* branches = <Branch*>&memory[0, 0]
    cdef double price
    with nogil:
        for node in range(count - 1, -1, -1):
            update(branches, node, children[0, node], children[1, node], costs[node])
        steps[1, 0] = branches[0].cost
        while branches[0].leaves > 1 and branches[0].least_price <= limit:
            price, node, depth = branches[0].least_price, 0, 0
            while branches[node].price != price:
                path[depth] = node
                depth += 1
                node = children[<int>(branches[children[0, node]].least_price != price), node]
            cut[node] = True
            update(branches, node, -1, -1, costs[node])
            for i in range(depth - 1, -1, -1):
                update(branches, path[i], children[0, path[i]], children[1, path[i]], costs[path[i]])
            # Rounding must not make the prices fall, or start below 0.
            steps[0, n_steps], steps[1, n_steps] = max(price, steps[0, n_steps - 1]), branches[0].cost
            n_steps += 1
        for node in range(count):
            if children[0, node] >= 0:
                kept[children[0, node]] = kept[children[1, node]] = kept[node] and not cut[node]
    return results[0].view(bool), results[1].view(bool), results[2][:, :n_steps]

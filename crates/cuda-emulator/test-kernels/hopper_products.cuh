// Runs `wgmma` in a single warpgroup. It is part of faulty_hopper.cu.
#pragma once

struct E4m3 {
  uint8_t bits;
};

// src/tests/hopper/products.rs mirrors these two.
struct Registers {
  uint32_t sums[16], a[4], metadata;
};

struct Product {
  // Their starts count from `image`.
  uint64_t a_tile, b_tile;
  Registers threads[128];
  uint32_t image[4096];
};

template <typename T, bool kSparse, Major kMajor, unsigned kSelector, typename Sum>
void multiply(Sum (&sums)[16], const uint32_t (&a)[4], const uint32_t& metadata, Descriptor a_tile,
              Descriptor b, bool from_registers) {
  if constexpr (kSparse) {
    from_registers ? wgmma_sparse<T, kMajor, kSelector>(sums, a, b, metadata, true)
                   : wgmma_sparse<T, kMajor, kSelector>(sums, a_tile, b, metadata, true);
  } else {
    from_registers ? wgmma<T, kMajor>(sums, a, b, true)
                   : wgmma<T, kMajor, kMajor>(sums, a_tile, b, true);
  }
}

// The bits of `n` ask for A in registers, MN-major tiles and selector 1.
template <typename T, bool kSparse>
void run_product(Args args) {
  using Sum = std::conditional_t<std::is_same_v<T, int8_t>, int32_t, float>;
  Product& product = *reinterpret_cast<Product*>(args.data);
  uint32_t* image = dynamic_shared<uint32_t>();
  for (unsigned word = threadIdx.x; word < 4096; word += 128) image[word] = product.image[word];
  fence_proxy_async();
  __syncthreads();

  Registers own = product.threads[threadIdx.x];
  auto& sums = reinterpret_cast<Sum(&)[16]>(own.sums);
  const Descriptor a = Descriptor{product.a_tile}.advanced(shared_address(image));
  const Descriptor b = Descriptor{product.b_tile}.advanced(shared_address(image));
  auto* form = multiply<T, kSparse, Major::kK, 0, Sum>;
  if constexpr (sizeof(T) == 2) {
    if (args.n / 2 == 1) form = multiply<T, kSparse, Major::kMN, 0, Sum>;
    if (args.n / 2 == 2) form = multiply<T, kSparse, Major::kK, 1, Sum>;
    if (args.n / 2 == 3) form = multiply<T, kSparse, Major::kMN, 1, Sum>;
  }
  wgmma_fence();
  form(sums, own.a, own.metadata, a, b, args.n % 2);
  wgmma_commit();
  wgmma_wait<0>();
  product.threads[threadIdx.x] = own;
}

// B comes by cp.async and A by ldmatrix. Each `n` from 1 to 7 plants one mistake.
void run_staged_by_threads(Args args) {
  uint4* tile = dynamic_shared<uint4>();
  cp_async<16>(tile + threadIdx.x, args.data + 4 * threadIdx.x);
  cp_async_commit();
  if (args.n == 1) fence_proxy_async();
  cp_async_wait<0>();
  if (args.n != 1 && args.n != 2) fence_proxy_async();
  if (args.n != 3) __syncthreads();

  float sums[4];
  uint32_t a[4];
  ldmatrix(a, tile + threadIdx.x);
  wgmma_fence();
  if (args.n == 4) ldmatrix(a, tile + (threadIdx.x ^ 1));
  wgmma<f16>(sums, a, make_descriptor(tile, 128, 128, Swizzle::kNone), false);
  wgmma_commit();
  if (args.n == 5) ldmatrix(a, tile + (threadIdx.x ^ 1));
  if (args.n == 6 && threadIdx.x == 0) tile[0].x = 0;
  if (args.n != 7) wgmma_wait<0>();
}
